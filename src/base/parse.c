#include "base/parse.h"

#include "base/text.h"

static const char EMPTY[] = "the value is empty";
static const char TOO_LARGE[] = "the value is too large";

/* whole + fraction / scale */
struct decimal {
    uint64_t whole;
    uint64_t fraction;
    uint64_t scale;
};

struct unit {
    char spellings[40]; /* separated by spaces */
    uint64_t factor;
};

static const struct unit size_units[] = {
    {"b byte bytes", 1},     {"k kb kib ki", GH_KIB},         {"m mb mib mi", GH_MIB},
    {"g gb gib gi", GH_GIB}, {"t tb tib ti", GH_GIB *GH_KIB}, {"", 0},
};

static const struct unit duration_units[] = {
    {"ms msec millisecond milliseconds", 1},
    {"s sec secs second seconds", 1000},
    {"m min mins minute minutes", 60000},
    {"h hr hrs hour hours", 3600000},
    {"d day days", 86400000},
    {"w week weeks", 604800000},
    {"", 0},
};

static bool is_one_of(struct gh_text word, const char *spellings) {
    while (*spellings) {
        size_t same = 0;
        while (same < word.length && spellings[same] > ' ' && gh_lower(word.start[same]) == spellings[same])
            same++;
        if (same == word.length && spellings[same] <= ' ')
            return true;
        while (*spellings && *spellings++ != ' ')
            continue;
    }
    return false;
}

/* 0 if there is no such unit. */
static uint64_t factor_of(struct gh_text word, const struct unit *unit) {
    while (unit->factor && !is_one_of(word, unit->spellings))
        unit++;
    return unit->factor;
}

static bool take_character(struct gh_text *text, char wanted) {
    if (text->length == 0 || gh_lower(text->start[0]) != wanted)
        return false;
    *text = gh_text_after(*text, 1);
    return true;
}

/* A digit's value, or -1 with nothing taken. */
static int take_digit(struct gh_text *text, int base) {
    int c = text->length ? gh_lower(text->start[0]) : 0;
    int digit = c >= 'a' ? c - 'a' + 10 : c - '0';
    if (digit < 0 || digit >= base || (c > '9' && c < 'a'))
        return -1;
    *text = gh_text_after(*text, 1);
    return digit;
}

static const char *take_number(struct gh_text *text, struct decimal *number) {
    *number = (struct decimal){.scale = 1};
    int base = 10;
    if (text->length > 2 && text->start[0] == '0' && gh_lower(text->start[1]) == 'x') {
        base = 16;
        *text = gh_text_after(*text, 2);
    }
    bool has_digits = false;
    for (int digit; (digit = take_digit(text, base)) >= 0; has_digits = true)
        if (__builtin_mul_overflow(number->whole, (uint64_t)base, &number->whole) ||
            __builtin_add_overflow(number->whole, (uint64_t)digit, &number->whole))
            return TOO_LARGE;
    if (base == 10 && take_character(text, '.')) {
        /* Nine places keep every product in scaled() within 64 bits. */
        for (int digit; (digit = take_digit(text, base)) >= 0; has_digits = true) {
            if (number->scale < 1000000000) {
                number->fraction = number->fraction * 10 + (uint64_t)digit;
                number->scale *= 10;
            }
        }
    }
    if (!has_digits)
        return "the value does not start with a number";
    if (take_character(text, ','))
        return "a number cannot hold a comma; write 1.5 or 1500";
    return NULL;
}

/* A number that is not negative, and the word after it. */
static const char *take_quantity(struct gh_text *text, struct decimal *number, struct gh_text *unit) {
    if (text->length == 0)
        return EMPTY;
    if (take_character(text, '-'))
        return "the value cannot be negative";
    take_character(text, '+');
    const char *problem = take_number(text, number);
    if (problem)
        return problem;
    *text = gh_text_trim(*text);
    *unit = (struct gh_text){text->start, 0};
    while (unit->length < text->length && !gh_is_digit(text->start[unit->length]))
        unit->length++;
    *text = gh_text_after(*text, unit->length);
    *unit = gh_text_trim(*unit);
    return NULL;
}

/* Rounds to the nearest. False on overflow. */
static bool scaled(struct decimal number, uint64_t factor, uint64_t *result) {
    uint64_t part = factor / number.scale * number.fraction +
                    (factor % number.scale * number.fraction + number.scale / 2) / number.scale;
    return !__builtin_mul_overflow(number.whole, factor, result) &&
           !__builtin_add_overflow(*result, part, result);
}

const char *gh_parse_size(const char *text, size_t length, uint64_t *value_bytes) {
    struct gh_text rest = gh_text_trim((struct gh_text){text, length});
    struct gh_text unit;
    struct decimal number;
    const char *problem = take_quantity(&rest, &number, &unit);
    if (problem)
        return problem;
    if (rest.length > 0)
        return "a size is one number and its unit, such as 512k or 1.5 GiB";
    uint64_t factor = unit.length ? factor_of(unit, size_units) : 1;
    if (factor == 0)
        return "the unit is unknown; use B, KiB, MiB, GiB or TiB (or k, M, G, T)";
    uint64_t bytes;
    if (!scaled(number, factor, &bytes))
        return TOO_LARGE;
    if (number.fraction != 0 && (factor == 1 || bytes == 0))
        return "that is not a whole number of bytes; give a unit, as in 1.5 MiB";
    *value_bytes = bytes;
    return NULL;
}

const char *gh_parse_duration(const char *text, size_t length, uint64_t bare_unit_ms, uint64_t *value_ms) {
    struct gh_text rest = gh_text_trim((struct gh_text){text, length});
    uint64_t total_ms = 0;
    bool is_zero = true;
    do { /* once for each term of 1h30min */
        struct gh_text unit;
        struct decimal number;
        const char *problem = take_quantity(&rest, &number, &unit);
        if (problem)
            return problem;
        is_zero = is_zero && number.whole == 0 && number.fraction == 0;
        if (unit.length == 0 && (rest.length > 0 || (bare_unit_ms == 0 && !is_zero)))
            return "a number needs its unit, as in 100ms, 30s or 5min";
        uint64_t factor = unit.length ? factor_of(unit, duration_units) : bare_unit_ms;
        if (unit.length && factor == 0)
            return "the unit is unknown; use ms, s, min, h or d";
        uint64_t term_ms;
        if (!scaled(number, factor, &term_ms) || __builtin_add_overflow(total_ms, term_ms, &total_ms))
            return TOO_LARGE;
        bare_unit_ms = 0;
    } while (rest.length > 0);
    if (total_ms == 0 && !is_zero)
        return "that is shorter than a millisecond";
    *value_ms = total_ms;
    return NULL;
}

const char *gh_parse_bool(const char *text, size_t length, bool *value) {
    struct gh_text word = gh_text_trim((struct gh_text){text, length});
    if (word.length == 0)
        return EMPTY;
    bool is_true = is_one_of(word, "1 true yes on");
    if (!is_true && !is_one_of(word, "0 false no off"))
        return "the value must be 1 or 0 (or true, false, yes, no, on, off)";
    *value = is_true;
    return NULL;
}

const char *gh_parse_integer(const char *text, size_t length, int64_t *value) {
    struct gh_text rest = gh_text_trim((struct gh_text){text, length});
    if (rest.length == 0)
        return EMPTY;
    bool negative = take_character(&rest, '-');
    if (!negative)
        take_character(&rest, '+');
    struct decimal number;
    const char *problem = take_number(&rest, &number);
    if (problem)
        return problem;
    if (rest.length > 0 || number.fraction != 0)
        return "the value must be a whole number, with nothing after it";
    if (number.whole > (uint64_t)INT64_MAX + negative)
        return TOO_LARGE;
    *value = (int64_t)(negative ? 0 - number.whole : number.whole);
    return NULL;
}
