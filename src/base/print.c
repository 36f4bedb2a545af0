#include "base/print.h"

#include "base/text.h"

/* How one conversion is laid out. */
struct conversion {
    bool left_aligned;
    bool zero_padded;
    bool is_long;
    size_t width;
    size_t precision;
};

void gh_flush(struct gh_printer *printer) {
    if (printer->used > 0)
        printer->sink(printer, printer->buffer, printer->used);
    printer->used = 0;
}

static GH_NOINLINE void put(struct gh_printer *printer, char c) {
    if (printer->used == sizeof printer->buffer)
        gh_flush(printer);
    printer->buffer[printer->used++] = c;
}

static void put_text(struct gh_printer *printer, struct gh_text text) {
    for (size_t i = 0; i < text.length; i++)
        put(printer, text.start[i]);
}

static void put_repeated(struct gh_printer *printer, char c, size_t count) {
    for (size_t i = 0; i < count; i++)
        put(printer, c);
}

/* Zeros go between the prefix (a sign, or 0x) and the body, and spaces around both. */
static void put_padded(struct gh_printer *printer, const struct conversion *how, const char *prefix,
                       struct gh_text body) {
    struct gh_text lead = gh_text_of(prefix);
    size_t padding = how->width - GH_MIN(how->width, lead.length + body.length);
    if (!how->left_aligned && !how->zero_padded)
        put_repeated(printer, ' ', padding);
    put_text(printer, lead);
    if (!how->left_aligned && how->zero_padded)
        put_repeated(printer, '0', padding);
    put_text(printer, body);
    if (how->left_aligned)
        put_repeated(printer, ' ', padding);
}

static void put_number(struct gh_printer *printer, const struct conversion *how, const char *prefix,
                       uint64_t value, unsigned base) {
    char digits[20];
    size_t first = sizeof digits;
    do {
        digits[--first] = "0123456789abcdef"[value % base];
        value /= base;
    } while (value != 0);
    put_padded(printer, how, prefix, (struct gh_text){digits + first, sizeof digits - first});
}

static int take_count(const char **format, va_list *arguments) {
    if (**format == '*') {
        (*format)++;
        return va_arg(*arguments, int);
    }
    int count = 0;
    while (gh_is_digit(**format))
        count = count * 10 + (*(*format)++ - '0');
    return count;
}

/* Reads from after the % up to the conversion's letter. */
static struct conversion take_conversion(const char **format, va_list *arguments) {
    struct conversion how = {.precision = SIZE_MAX};
    for (; **format == '-' || **format == '0'; (*format)++)
        *(**format == '-' ? &how.left_aligned : &how.zero_padded) = true;
    long width = take_count(format, arguments);
    how.left_aligned = how.left_aligned || width < 0;
    how.width = (size_t)(width < 0 ? -width : width);
    if (**format == '.') {
        (*format)++;
        int precision = take_count(format, arguments);
        how.precision = precision < 0 ? SIZE_MAX : (size_t)precision;
    }
    for (; **format == 'l' || **format == 'z'; (*format)++)
        how.is_long = true;
    return how;
}

static void put_argument(struct gh_printer *printer, const struct conversion *how, char letter,
                         va_list *arguments) {
    if (letter == 'd') {
        long value = how->is_long ? va_arg(*arguments, long) : (long)va_arg(*arguments, int);
        put_number(printer, how, value < 0 ? "-" : "", value < 0 ? 0 - (uint64_t)value : (uint64_t)value, 10);
    } else if (letter == 'u' || letter == 'x') {
        uint64_t value = how->is_long ? va_arg(*arguments, uint64_t) : (uint64_t)va_arg(*arguments, unsigned);
        put_number(printer, how, "", value, letter == 'x' ? 16 : 10);
    } else if (letter == 'p') {
        put_number(printer, how, "0x", (uintptr_t)va_arg(*arguments, void *), 16);
    } else if (letter == 's') {
        const char *string = va_arg(*arguments, const char *);
        put_padded(printer, how, "", gh_text_within(string ? string : "(null)", how->precision));
    } else if (letter == 'c') {
        char c = (char)va_arg(*arguments, int);
        put_padded(printer, how, "", (struct gh_text){&c, 1});
    } else {
        put(printer, letter);
    }
}

void gh_vprint(struct gh_printer *printer, const char *format, va_list arguments) {
    va_list rest; /* a parameter of this type has no portable address */
    va_copy(rest, arguments);
    while (*format) {
        char c = *format++;
        if (c != '%') {
            put(printer, c);
            continue;
        }
        struct conversion how = take_conversion(&format, &rest);
        if (*format)
            put_argument(printer, &how, *format++, &rest);
    }
    va_end(rest);
}

void gh_print(struct gh_printer *printer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    gh_vprint(printer, format, arguments);
    va_end(arguments);
}

/* The length of the printable UTF-8 character at the start, or 0. Terminals obey the C1 controls (U+0080 to
 * U+009F) both encoded and as bare bytes. */
static size_t printable_length(const unsigned char *bytes, size_t available) {
    if (bytes[0] < 0x80)
        return bytes[0] >= ' ' && bytes[0] != 0x7f;
    size_t length = 2 + (size_t)(bytes[0] >= 0xe0) + (size_t)(bytes[0] >= 0xf0);
    if (bytes[0] < 0xc2 || bytes[0] > 0xf4 || length > available)
        return 0;
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    static const uint32_t lowest[] = {0xa0, 0x800, 0x10000};
    bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    bool reorders_text = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return code < lowest[length - 2] || code > 0x10ffff || is_surrogate || reorders_text ? 0 : length;
}

void gh_print_text(struct gh_printer *printer, const char *text, size_t length) {
    for (size_t at = 0; at < length;) {
        size_t printable = printable_length((const unsigned char *)text + at, length - at);
        if (printable > 0)
            put_text(printer, (struct gh_text){text + at, printable});
        else
            gh_print(printer, "\\x%02x", (unsigned char)text[at]);
        at += GH_MAX(printable, 1);
    }
}

struct string_sink {
    char *next;
    size_t room;
};

static void write_to_string(struct gh_printer *printer, const char *text, size_t length) {
    struct string_sink *string = printer->context;
    for (size_t i = 0; i < length && string->room > 0; i++, string->room--)
        *string->next++ = text[i];
}

size_t gh_vformat(char *text, size_t capacity, const char *format, va_list arguments) {
    if (capacity == 0)
        return 0;
    struct string_sink string = {text, capacity - 1};
    struct gh_printer printer;
    printer.sink = write_to_string;
    printer.context = &string;
    printer.used = 0;
    gh_vprint(&printer, format, arguments);
    gh_flush(&printer);
    size_t length = capacity - 1 - string.room;
    text[length] = '\0';
    return length;
}

size_t gh_format(char *text, size_t capacity, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t length = gh_vformat(text, capacity, format, arguments);
    va_end(arguments);
    return length;
}

const char *gh_format_size(char text[GH_SIZE_TEXT], uint64_t bytes) {
    if (bytes < GH_KIB) {
        gh_format(text, GH_SIZE_TEXT, "%lu B", bytes);
        return text;
    }
    /* `scaled` counts 1024ths of the unit. A figure that would round to 1024 takes the next unit. */
    const char *prefix = "KMGTPE";
    uint64_t scaled = bytes;
    for (; scaled >= 1024 * 1024 - 512; prefix++)
        scaled /= 1024;
    uint64_t tenths = (scaled * 10 + 512) / 1024;
    if (tenths < 100)
        gh_format(text, GH_SIZE_TEXT, "%lu.%lu %ciB", tenths / 10, tenths % 10, *prefix);
    else
        gh_format(text, GH_SIZE_TEXT, "%lu %ciB", (scaled + 512) / 1024, *prefix);
    return text;
}
