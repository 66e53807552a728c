// The loops of cpu/glance.c. The last word is filled up with zeros.

CT_INLINE uint64_t word_at(const char *bytes, int64_t count) {
  uint64_t word = 0;
  memcpy(&word, bytes, (size_t)count);
  return word;
}

static uint64_t gather_sums(const char *bytes, int64_t count, uint64_t mask, uint64_t addend) {
  uint64_t sums = (word_at(bytes + count / 8 * 8, count % 8) & mask) + addend;
  for (int64_t i = 0; i < count / 8; i++)
    sums |= (word_at(bytes + 8 * i, 8) & mask) + addend;
  return sums;
}

static uint64_t gather_changes(const char *bytes, int64_t count, uint64_t *set) {
  uint64_t all = word_at(bytes + count / 8 * 8, count % 8), changes = all ^ all << 1;
  for (int64_t i = 0; i < count / 8; i++) {
    uint64_t word = word_at(bytes + 8 * i, 8);
    changes |= word ^ word << 1;
    all |= word;
  }
  *set = all;
  return changes;
}
