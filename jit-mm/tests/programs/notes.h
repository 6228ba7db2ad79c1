// The test supplies both, and records each word.
extern "C" char notes;
extern "C" void note(void *, const char *);

struct Noisy {
  const char *last_word;
  Noisy(const char *first, const char *last) : last_word(last) { note(&notes, first); }
  ~Noisy() { note(&notes, last_word); }
};
