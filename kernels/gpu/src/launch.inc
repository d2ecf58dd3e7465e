// Finds the request that a group belongs to, and hands the group to the kernel's Run.

FUNCTION void RunGroup(Memory memory, int record_count, int group, int lane) {
  int low = 0;
  int high = record_count - 1;
  while (low < high) {
    int middle = (low + high + 1) >> 1;
    if (records[middle].header.first_group <= group) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  Record record = records[low];
  Run(memory, record, group - record.header.first_group, lane);
}

ENTRY_POINT
