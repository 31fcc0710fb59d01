// Fixtures for the tests that compute: threads, seeded buffers and small random models.
#ifndef HR_TESTS_COMPUTE_H
#define HR_TESTS_COMPUTE_H

#include "lm/adapter.h"
#include "support/samples.h"

// For cmocka_run_group_tests. The teardown closes the pools and frees what `borrow` gave out.
int compute_setup(void **state);
int compute_teardown(void **state);

// Of a pool with up to 5 threads.
hr_team *team_of(int threads);

// As random_floats, with NaN in the padding, which nothing may depend on.
hr_view random_view(hr_random *random, int rows, int width);
int32_t *random_tokens(hr_random *random, int count, int vocab);

// Allocates the weights. Matrices keep the size of their inputs, and vectors are near 1.
void randomize_weights(hr_weights *weights, uint64_t seed);
// Of an f32 tensor, in weights->data or another buffer of that layout. A vector has only row 0.
float *tensor_value(const hr_tensor *tensor, void *data, int row, int col);

enum { TEST_VOCAB = 37, TEST_LAYERS = 2, TEST_CONTEXT = 400, TEST_RANK = 3 };
// The first TEST_DENSE are dense, and the others are mixtures of experts.
enum { TEST_DENSE = 5, TEST_FAMILIES = 8 };
extern const char *const test_families[TEST_FAMILIES];

// No size is a multiple of a tile.
json_t *small_config(const char *family);
hr_model *random_model(const char *family, hr_type type, uint64_t seed);
// Of pipeline_moe, with settings drawn from the seed. Delays may exceed the number of layers.
enum { TEST_MOST_LAYERS = 5 };
hr_model *random_pipeline(hr_type type, uint64_t seed);
// On every projection, expert and router, with a B that is not zero.
hr_adapter *random_adapter(const hr_model *model, uint64_t seed);

#endif
