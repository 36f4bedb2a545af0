/* A small stack machine with tagged values, a heap of pairs and a hash table: the loads and stores of an
 * interpreter, for the cost of instrumentation. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { STACK_VALUES = 1 << 12, TABLE_BUCKETS = 1 << 14, LOCALS = 4 };
enum tag { NIL, INTEGER, PAIR };

struct value {
    enum tag tag;
    union {
        int64_t integer;
        struct pair *pair;
    };
};

struct pair {
    struct value head, tail;
};

struct entry {
    struct entry *next;
    int64_t key;
    struct value value;
};

enum operation {
    PUSH,
    LOAD,
    STORE,
    ADD,
    MULTIPLY,
    REMAINDER,
    LESS,
    JUMP_IF,
    CONS,
    SPLIT,
    GET,
    SET,
    CALL,
    RETURN,
    HALT
};

struct instruction {
    enum operation operation;
    int32_t operand;
};

struct frame {
    const struct instruction *return_to;
    struct value *locals;
};

struct machine {
    struct value stack[STACK_VALUES];
    struct frame frames[STACK_VALUES];
    struct entry *table[TABLE_BUCKETS];
};

static void *allocate(size_t bytes) {
    void *block = calloc(1, bytes);
    if (!block)
        abort();
    return block;
}

static int64_t integer_of(const struct value *value) {
    return value->tag == INTEGER ? value->integer : 0;
}

static struct value integer(int64_t number) {
    return (struct value){.tag = INTEGER, .integer = number};
}

static struct value *table_slot(struct machine *machine, int64_t key) {
    struct entry **link = &machine->table[((uint64_t)key * 0x9e3779b97f4a7c15U >> 40) % TABLE_BUCKETS];
    while (*link && (*link)->key != key)
        link = &(*link)->next;
    if (!*link) {
        *link = allocate(sizeof **link);
        (*link)->key = key;
    }
    return &(*link)->value;
}

static struct value cons(const struct value *head, const struct value *tail) {
    struct pair *pair = allocate(sizeof *pair);
    *pair = (struct pair){*head, *tail};
    return (struct value){.tag = PAIR, .pair = pair};
}

static void split(struct value *values) {
    if (values[0].tag != PAIR)
        abort();
    struct pair *pair = values[0].pair;
    values[0] = pair->head;
    values[1] = pair->tail;
    free(pair);
}

static int64_t execute(struct machine *machine, const struct instruction *code) {
    struct value *locals = machine->stack, *top = locals + LOCALS;
    struct frame *frame = machine->frames;
    for (const struct instruction *next = code;;) {
        struct instruction now = *next++;
        // clang-format off
        switch (now.operation) {
        case PUSH: *++top = integer(now.operand); break;
        case LOAD: *++top = locals[now.operand]; break;
        case STORE: locals[now.operand] = *top--; break;
        case ADD: top--; *top = integer(integer_of(top) + integer_of(top + 1)); break;
        case MULTIPLY: top--; *top = integer(integer_of(top) * integer_of(top + 1)); break;
        case REMAINDER: *top = integer(integer_of(top) % now.operand); break;
        case LESS: *top = integer(integer_of(top) < now.operand); break;
        case JUMP_IF: next = integer_of(top--) ? code + now.operand : next; break;
        case CONS: top--; *top = cons(top, top + 1); break;
        case SPLIT: split(top++); break;
        case GET: *top = *table_slot(machine, integer_of(top)); break;
        case SET: *table_slot(machine, integer_of(top)) = top[-1]; top -= 2; break;
        case CALL: *frame++ = (struct frame){next, locals}; locals = top; next = code + now.operand; break;
        case RETURN: *locals = *top; top = locals; frame--; next = frame->return_to; locals = frame->locals; break;
        case HALT: return integer_of(top);
        }
        // clang-format on
    }
}

int main(void) {
    enum { ROUNDS = 4000000, KEYS = 50021, MIX = 29 };
    /* For each i: key = mix(key), then table[key] = sum = (head + tail of the pair (table[key], i)) % a
     * prime. */
    // clang-format off
    static const struct instruction code[] = {
        {LOAD, 1}, {CALL, MIX}, {STORE, 1},
        {LOAD, 1}, {GET, 0}, {LOAD, 0}, {CONS, 0}, {SPLIT, 0}, {ADD, 0},
        {LOAD, 2}, {ADD, 0}, {REMAINDER, 1000003}, {STORE, 2},
        {LOAD, 2}, {LOAD, 1}, {SET, 0},
        {LOAD, 1}, {LOAD, 0}, {ADD, 0}, {STORE, 1},
        {LOAD, 0}, {PUSH, 1}, {ADD, 0}, {STORE, 0},
        {LOAD, 0}, {LESS, ROUNDS}, {JUMP_IF, 0}, {LOAD, 2}, {HALT, 0},
        [MIX] = {LOAD, 0}, {PUSH, 48271}, {MULTIPLY, 0}, {PUSH, 11}, {ADD, 0}, {REMAINDER, KEYS}, {RETURN, 0},
    };
    // clang-format on
    static struct machine machine;
    printf("%lld\n", (long long)execute(&machine, code));
    return 0;
}
