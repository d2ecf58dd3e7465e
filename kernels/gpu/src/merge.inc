// One level of a merge sort that keeps only the best. A slot holds an entry, and the mass of all
// that its run came from. A lane moves one, to the place that a binary search of the other run
// shows. Ties go to the earlier run.

SHARED_WORDS(1);

FUNCTION void Run(Memory memory, Record record, int group, int lane) {
  int pairs = (record.runs + 1) >> 1;
  int item = group * GROUP_SIZE + lane;
  int padded_run = item / record.run_length;
  int index = item - padded_run * record.run_length;
  int line = padded_run / (2 * pairs);
  if (line >= record.lines) return;
  int run = padded_run - line * 2 * pairs;
  int runs = record.header.scratch + record.source + line * record.runs * record.run_length;
  int other = runs + (run ^ 1) * record.run_length;

  // An odd run is paired with one that holds nothing.
  bool has_other = (run ^ 1) < record.runs;
  int4 entry = AsSlot(kNoEntry, NoMass());
  if (run < record.runs) entry = scratch_slots[runs + run * record.run_length + index];

  int ahead = 0;
  int end = has_other ? record.run_length : 0;
  while (ahead < end) {
    int middle = (ahead + end) >> 1;
    if (ScratchWord(other + middle, 0) > entry.x - (run & 1)) {
      ahead = middle + 1;
    } else {
      end = middle;
    }
  }
  if (index + ahead >= record.merged_length) return;

  if (record.beta > 0.0f && has_other) {
    entry =
        AsSlot(entry.xy, Join(MassInSlot(entry), MassInSlot(scratch_slots[other]), record.beta));
  }
  int merged = record.target + (line * pairs + (run >> 1)) * record.merged_length;
  scratch_slots[record.header.scratch + merged + index + ahead] = entry;
}
