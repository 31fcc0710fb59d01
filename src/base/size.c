#include "base/size.h"

#include "base/buf.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

// A smaller number without a unit was hardly meant as bytes.
enum { LEAST_BARE_BYTES = 10000 };

// kB, MB, GB and TB count in thousands, and KiB to TiB in 1024s. The B may be left out.
static double unit_bytes(const char *unit) {
    static const char prefixes[] = "kmgt";
    const char *prefix = *unit ? strchr(prefixes, tolower((unsigned char)*unit)) : NULL;
    double bytes = 1;
    if (prefix) {
        bool binary = tolower((unsigned char)unit[1]) == 'i';
        bytes = pow(binary ? 1024 : 1000, (double)(prefix - prefixes + 1));
        unit += 1 + binary;
    }
    return !*unit || strcasecmp(unit, "b") == 0 ? bytes : NAN;
}

bool hr_parse_size(const char *text, int64_t *bytes) {
    static const char *const unlimited[] = {"off", "none", "unlimited"};
    *bytes = 0;
    if (strcasecmp(text, "auto") == 0)
        return true;
    *bytes = INT64_MAX;
    for (size_t i = 0; i < HR_COUNT(unlimited); i++)
        if (strcasecmp(text, unlimited[i]) == 0)
            return true;
    char *unit;
    double number = strtod(text, &unit);
    if (unit == text || strpbrk(text, "xX"))
        return false;
    unit += strspn(unit, " ");
    double size = round(number * unit_bytes(unit));
    if (!(size >= (*unit ? 1 : LEAST_BARE_BYTES)))
        return size == 0 && number == 0;
    if (size < 0x1p63)
        *bytes = (int64_t)size;
    return true;
}
