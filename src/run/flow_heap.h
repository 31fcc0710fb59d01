// Items by least key, and in the order they came among equal keys.
#ifndef HR_RUN_FLOW_HEAP_H
#define HR_RUN_FLOW_HEAP_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    double key;
    size_t order, item;
} hr_flow_heap_entry;

// Start from {0}, and free `entries`.
typedef struct {
    hr_flow_heap_entry *entries;
    size_t count, capacity, pushed;
} hr_flow_heap;

// False if memory ran out.
bool hr_flow_heap_push(hr_flow_heap *heap, double key, size_t item);
// Infinity if it is empty.
double hr_flow_heap_least(const hr_flow_heap *heap);
// It must not be empty.
size_t hr_flow_heap_pop(hr_flow_heap *heap);

#endif
