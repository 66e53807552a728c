// Numbers as text.
#ifndef CT_DIGITS_H
#define CT_DIGITS_H

#include "core/dtype.h"

// The room that ct_format() needs. It may write past the end of the text.
enum { CT_FORMAT_ROOM = 48 };

// Call once before ct_format(), which may then run on any thread.
void ct_format_init(void);
// Writes an element with no terminator, and returns the end. A float gets the fewest digits that
// identify it in its dtype, and logicals, NA, NaN and Inf are spelled as in R.
char *ct_format(char *to, const void *element, ct_dtype dtype, char decimal_mark);

#endif
