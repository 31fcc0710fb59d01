#include "store/named.h"

#include <stdlib.h>
#include <string.h>

hr_named_sum *hr_named_sums_find(const hr_named_sums *sums, const char *name) {
    for (size_t i = 0; i < sums->count; i++)
        if (strcmp(sums->items[i].name, name) == 0)
            return &sums->items[i];
    return NULL;
}

bool hr_named_sums_add(hr_named_sums *sums, const char *name, double sum, int64_t count,
                       hr_error *err) {
    hr_named_sum *item = hr_named_sums_find(sums, name);
    if (!item) {
        size_t length = strlen(name);
        if (length > HR_MAX_NAME_BYTES)
            return hr_fail(err, "a curve's name has %zu bytes, and may have %d", length,
                           HR_MAX_NAME_BYTES);
        if (!hr_grow(&sums->items, &sums->capacity, sums->count + 1, sizeof *sums->items))
            return hr_no_memory(err);
        item = &sums->items[sums->count++];
        *item = (hr_named_sum){0};
        memcpy(item->name, name, length + 1);
    }
    item->sum += sum;
    item->count += count;
    return true;
}

void hr_named_sums_free(hr_named_sums *sums) {
    free(sums->items);
    *sums = (hr_named_sums){0};
}
