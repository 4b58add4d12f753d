/* A wire format says how numbers are laid out in a message or a buffer. Partial results use formats
 * with more range or precision than the call's type, and compressed ones a format with less.
 *
 * Elements come in tiles of FORMAT_TILE, of which the last may be short. In some formats each tile
 * starts with a header, so an element need not take a whole number of bytes:
 *
 *     | header | element 0 | ... | element 63 | header | element 64 | ...
 */
#ifndef COLLECTIVES_FOLD_FORMAT_H
#define COLLECTIVES_FOLD_FORMAT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/arithmetic.h"

enum { FORMAT_TILE = 64, FORMAT_SCALE_BYTES = 4 };

enum encoding {
    ENCODING_PLAIN,
    ENCODING_RANGE_BIT, /* the header has a bit for each element, set if it is scaled down */
    ENCODING_EXPONENT,  /* each element is followed by a 32-bit power of two to multiply it by */
    ENCODING_CLAMPED,   /* as plain, but no finite number is rounded to infinity */
    ENCODING_SCALE,     /* the header has what to multiply the elements by; see scaled_int8.h */
};

/* What a range bit multiplies by: enough for the sum of any job's inputs. */
#define FORMAT_RANGE_SCALE 0x1p13

struct wire_format {
    uint8_t type; /* HcclDataType */
    uint8_t element_bytes;
    uint8_t header_bytes;
    uint8_t encoding;
};

static inline bool format_equals(struct wire_format format, struct wire_format other)
{
    return format.type == other.type && format.encoding == other.encoding;
}

/* The size of `count` elements, which is also the offset of a tile that starts after them. */
static inline size_t format_bytes(struct wire_format format, size_t count)
{
    return count * format.element_bytes + divide_up(count, FORMAT_TILE) * format.header_bytes;
}

/* The most elements that fit in `bytes`. */
static inline size_t format_capacity(struct wire_format format, size_t bytes)
{
    size_t tile_bytes = format_bytes(format, FORMAT_TILE);
    size_t rest = MAX(bytes % tile_bytes, (size_t)format.header_bytes) - format.header_bytes;

    return bytes / tile_bytes * FORMAT_TILE + rest / format.element_bytes;
}

#endif
