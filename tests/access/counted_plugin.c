/* Built twice, so that one is loaded where the other was, with its instructions at the same addresses. */
static volatile long own;

void write_often(volatile long *word, long times);
void write_often(volatile long *word, long times) {
    for (long i = 0; i < times; i++)
        *word = i;
    own = 1;
}
