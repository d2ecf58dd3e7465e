// The last launch of a selection from long lines: a lane stores one entry of a merged run.

SHARED_WORDS(1);

FUNCTION void Run(Memory memory, Record record, int group, int lane) {
  int item = group * GROUP_SIZE + lane;
  int line = item / record.k;
  if (line >= record.lines) return;
  int place = item - line * record.k;
  int4 entry = scratch_slots[record.header.scratch + record.entries + item];
  int4 first = scratch_slots[record.header.scratch + record.entries + item - place];
  StoreChosen(memory, record, line, place, entry.y, MassInSlot(first));
}
