#include "run/flow_heap.h"

#include "base/buf.h"

#include <math.h>

static bool precedes(hr_flow_heap_entry a, hr_flow_heap_entry b) {
    return a.key != b.key ? a.key < b.key : a.order < b.order;
}

bool hr_flow_heap_push(hr_flow_heap *heap, double key, size_t item) {
    if (!hr_grow(&heap->entries, &heap->capacity, heap->count + 1, sizeof *heap->entries))
        return false;
    hr_flow_heap_entry entry = {key, heap->pushed++, item};
    size_t place = heap->count++;
    for (; place > 0 && precedes(entry, heap->entries[(place - 1) / 2]); place = (place - 1) / 2)
        heap->entries[place] = heap->entries[(place - 1) / 2];
    heap->entries[place] = entry;
    return true;
}

double hr_flow_heap_least(const hr_flow_heap *heap) {
    return heap->count ? heap->entries->key : INFINITY;
}

size_t hr_flow_heap_pop(hr_flow_heap *heap) {
    hr_flow_heap_entry *entries = heap->entries, moved = entries[--heap->count];
    size_t item = entries->item, place = 0;
    for (size_t child = 1; child < heap->count; place = child, child = 2 * child + 1) {
        child += child + 1 < heap->count && precedes(entries[child + 1], entries[child]);
        if (!precedes(entries[child], moved))
            break;
        entries[place] = entries[child];
    }
    entries[place] = moved;
    return item;
}
