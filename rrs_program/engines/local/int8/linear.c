/* Matrix products of 8-bit weights and 8-bit activations, with AVX2, with AVX-512, or with its VNNI.
 *
 * Both sides are cut into blocks of 256 inputs. Each block is rotated by the same orthogonal matrix, which leaves the
 * product as it is and spreads a large value over all 256, and is then rounded with a scale of its own.
 *
 * AVX2 multiplies bytes into 16-bit sums, and widening those takes a second multiplication. Here 16 products are added
 * before each widening. That cannot overflow: the scales hold the norms of any such 16 weights and 16 activations to
 * 204 and 160, so their dot product is at most 32,640. Integer sums are exact, so a row's result is the same in any batch.
 * Plain AVX-512 does the same at twice the width. VNNI adds into 32 bits at once, and gets the same sums.
 */
#include <immintrin.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#ifdef __AVX512BW__
#define TILE 8
#define PANEL 32
#else
#define TILE 4
#define PANEL 16
#endif
enum { BLOCK = 256, GROUP = 32, CHUNK = 64 };
/* Rounding adds up to 2 to a norm. */
#define WEIGHT_NORM 202.0f
#define ACTIVATION_NORM 158.0f

/* A block of each output in a panel. The instruction wants one side unsigned, so these have 128 added. */
typedef struct {
    uint8_t values[BLOCK / 4][PANEL][4];
    float scales[PANEL];
} Weights;

typedef struct {
    int8_t values[BLOCK];
#ifdef __AVX512VNNI__
    int32_t offset; /* Undoes that 128. */
#else
    int16_t offsets[BLOCK / GROUP][2]; /* Undo that 128, modulo 2^16. */
#endif
    float scale;
} Activations;

static int64_t ceiling(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }

int64_t weights_size(int64_t outputs, int64_t inputs) {
    return ceiling(outputs, PANEL) * ceiling(inputs, BLOCK) * sizeof(Weights);
}

int64_t activations_size(int64_t inputs) { return ceiling(inputs, BLOCK) * sizeof(Activations); }

static inline void butterfly(__m256 *a, __m256 *b) {
    __m256 sum = *a + *b;
    *b = *a - *b;
    *a = sum;
}

/* A Hadamard transform, 16 times too large. Fixed random signs come first, or a common mean would land on one value. */
static inline void rotate(const float *source, int64_t count, __m256 x[BLOCK / 8]) {
    static const uint32_t signs[8] = {0x9e3779b9, 0x7f4a7c15, 0xf39cc060, 0x5cedc834,
                                      0x1082276b, 0xf3a27251, 0xf86c6a11, 0xd0c18e95};
    float padded[BLOCK];
    if (count < BLOCK) source = memcpy(memset(padded, 0, sizeof padded), source, count * sizeof(float));
    __m256i bits = _mm256_loadu_si256((const __m256i *)signs);
    for (int i = 0; i < BLOCK / 8; i++, bits = _mm256_slli_epi32(bits, 1)) {
        __m256 v = _mm256_xor_ps(_mm256_loadu_ps(source + 8 * i), _mm256_and_ps((__m256)bits, _mm256_set1_ps(-0.0f)));
        v = _mm256_fmadd_ps(v, (__m256){1, -1, 1, -1, 1, -1, 1, -1}, _mm256_permute_ps(v, 0xB1));
        v = _mm256_fmadd_ps(v, (__m256){1, 1, -1, -1, 1, 1, -1, -1}, _mm256_permute_ps(v, 0x4E));
        x[i] = _mm256_fmadd_ps(v, (__m256){1, 1, 1, 1, -1, -1, -1, -1}, _mm256_permute2f128_ps(v, v, 1));
    }
#pragma GCC unroll 5
    for (int span = 1; span < BLOCK / 8; span *= 2)
#pragma GCC unroll 32
        for (int i = 0; i < BLOCK / 8; i++)
            if (!(i & span)) butterfly(&x[i], &x[i + span]);
}

static inline __m256 magnitude(__m256 v) { return _mm256_andnot_ps(_mm256_set1_ps(-0.0f), v); }

/* Rotate and round one block, and return its scale. With `pairs`, the sum of two neighbours must fit in a byte too:
 * the instruction adds their products with weights of up to 255, and saturates. */
static inline float quantise(const float *source, int64_t count, float norm, int pairs, int8_t values[BLOCK]) {
    __m256 x[BLOCK / 8], largest = {0}, longest = {0};
    rotate(source, count, x);
    for (int group = 0; group < BLOCK / 8; group += GROUP / 8) {
        __m256 squares = {0};
        for (int i = group; i < group + GROUP / 8; i++) {
            squares += x[i] * x[i];
            largest = _mm256_max_ps(largest, magnitude(x[i]));
            if (pairs) largest = _mm256_max_ps(largest, magnitude(x[i] + _mm256_permute_ps(x[i], 0xB1)));
        }
        /* A 16-bit sum takes the first two of every four values in a group, or the last two. */
        squares += _mm256_permute_ps(squares, 0xB1);
        longest = _mm256_max_ps(longest, squares + _mm256_permute2f128_ps(squares, squares, 1));
    }
    __m256 scales = _mm256_max_ps(largest * (1 / 127.0f), _mm256_sqrt_ps(longest) * (1 / norm));
    float scale = scales[0];
    for (int i = 1; i < 8; i++) scale = scales[i] > scale ? scales[i] : scale;
    float inverse = scale > 1e-30f ? 1 / scale : 0;
    for (int i = 0; i < BLOCK / 8; i += 4) {
        __m256i a = _mm256_packs_epi32(_mm256_cvtps_epi32(x[i] * inverse), _mm256_cvtps_epi32(x[i + 1] * inverse));
        __m256i b = _mm256_packs_epi32(_mm256_cvtps_epi32(x[i + 2] * inverse), _mm256_cvtps_epi32(x[i + 3] * inverse));
        __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
        _mm256_storeu_si256((__m256i *)(values + 8 * i), _mm256_permutevar8x32_epi32(_mm256_packs_epi16(a, b), order));
    }
    return scale;
}

/* One block of weights, which are float32 or else bfloat16. */
static inline const float *read_block(const void *weights, int64_t is_bfloat16, int64_t first, int64_t count,
                                      uint32_t widened[BLOCK]) {
    if (!is_bfloat16) return (const float *)weights + first;
    if (count > BLOCK) count = BLOCK;
    for (int64_t i = 0; i < count; i++) widened[i] = (uint32_t)((const uint16_t *)weights)[first + i] << 16;
    return (const float *)widened;
}

/* `packed` must be zeroed, and start on a cache line. */
void pack(const void *weights, int64_t is_bfloat16, int64_t outputs, int64_t inputs, Weights *packed, int64_t threads) {
    int64_t blocks = ceiling(inputs, BLOCK);
#pragma omp parallel for num_threads(threads)
    for (int64_t output = 0; output < outputs; output++)
        for (int64_t block = 0; block < blocks; block++) {
            uint32_t widened[BLOCK], fours[BLOCK / 4];
            int64_t count = inputs - block * BLOCK;
            Weights *into = packed + output / PANEL * blocks + block;
            const float *source = read_block(weights, is_bfloat16, output * inputs + block * BLOCK, count, widened);
            into->scales[output % PANEL] = quantise(source, count, WEIGHT_NORM, 0, (int8_t *)fours) / BLOCK;
            for (int i = 0; i < BLOCK / 4; i++) *(uint32_t *)into->values[i][output % PANEL] = fours[i] ^ 0x80808080;
        }
}

/* A `tile` is one block of a few rows, by a panel. Each step also fetches `next`, which moves on by `stride` bytes. */
#ifdef __AVX512VNNI__

static inline void find_offsets(Activations *into) {
    int32_t sum = 0;
    for (int i = 0; i < BLOCK; i++) sum += into->values[i];
    into->offset = -128 * sum;
}

static inline __attribute__((always_inline)) void
tile(const int rows, const Weights *w, const Activations *a, __m256 totals[][4], const char *next, int64_t stride) {
    __v16si sums[TILE][2];
    for (int row = 0; row < rows; row++) sums[row][0] = sums[row][1] = (__v16si)_mm512_set1_epi32(a[row].offset);
#pragma GCC unroll 1
    for (int i = 0; i < BLOCK / 4; i++, next += stride) {
        const __m512i *weights = (const __m512i *)w->values[i];
        __builtin_prefetch(next, 0, 2);
        __builtin_prefetch(next + stride / 2, 0, 2);
        for (int row = 0; row < rows; row++) {
            __m512i four = _mm512_set1_epi32(((const int32_t *)a[row].values)[i]);
            /* With the intrinsic, gcc 12 runs out of registers. */
            for (int half = 0; half < 2; half++)
                __asm__("vpdpbusd %2, %1, %0" : "+v"(sums[row][half]) : "v"(weights[half]), "v"(four));
        }
    }
    for (int row = 0; row < rows; row++)
        for (int half = 0; half < 2; half++) {
            __m512 *total = (__m512 *)totals[row] + half, scale = _mm512_load_ps(w->scales + 16 * half) * a[row].scale;
            *total = _mm512_fmadd_ps(_mm512_cvtepi32_ps((__m512i)sums[row][half]), scale, *total);
        }
}

#else

static inline void find_offsets(Activations *into) {
    for (int group = 0; group < BLOCK / GROUP; group++) {
        __m256i values = _mm256_loadu_si256((const __m256i *)(into->values + group * GROUP));
        __m256i wide = _mm256_maddubs_epi16(_mm256_set1_epi8(-128), values);
        __m128i sums = _mm_add_epi16(_mm256_castsi256_si128(wide), _mm256_extracti128_si256(wide, 1));
        sums = _mm_add_epi16(sums, _mm_shuffle_epi32(sums, 0x4E));
        sums = _mm_add_epi16(sums, _mm_shuffle_epi32(sums, 0xB1));
        int32_t offsets = _mm_cvtsi128_si32(_mm_sub_epi16(_mm_setzero_si128(), sums));
        memcpy(into->offsets[group], &offsets, 4);
    }
}

#ifdef __AVX512BW__

static inline __m512i repeat(const void *four_bytes) { return _mm512_set1_epi32(*(const int32_t *)four_bytes); }

static inline __attribute__((always_inline)) void
tile(const int rows, const Weights *w, const Activations *a, __m256 totals[][4], const char *next, int64_t stride) {
    __m512i wide[TILE][2];
    for (int row = 0; row < rows; row++) wide[row][0] = wide[row][1] = _mm512_setzero_si512();
#pragma GCC unroll 1
    for (int group = 0; group < BLOCK / GROUP; group++) {
        __m512i sums[TILE][2];
        for (int row = 0; row < rows; row++) sums[row][0] = sums[row][1] = repeat(a[row].offsets[group]);
#pragma GCC unroll 2
        for (int i = 0; i < GROUP / 4; i++, next += stride) {
            const __m512i *weights = (const __m512i *)w->values[group * GROUP / 4 + i];
            __m512i low = weights[0], high = weights[1];
            __builtin_prefetch(next, 0, 2);
            __builtin_prefetch(next + stride / 2, 0, 2);
            for (int row = 0; row < rows; row++) {
                __m512i four = repeat(a[row].values + group * GROUP + 4 * i);
                sums[row][0] = _mm512_add_epi16(sums[row][0], _mm512_maddubs_epi16(low, four));
                sums[row][1] = _mm512_add_epi16(sums[row][1], _mm512_maddubs_epi16(high, four));
                __asm__("" : "+v"(sums[row][0]), "+v"(sums[row][1]));
            }
        }
        for (int row = 0; row < rows; row++)
            for (int half = 0; half < 2; half++) {
                __m512i widened = _mm512_madd_epi16(sums[row][half], _mm512_set1_epi16(1));
                wide[row][half] = _mm512_add_epi32(wide[row][half], widened);
                if (rows > 4) __asm__("" : "+m"(wide[row][half]));
            }
    }
    for (int row = 0; row < rows; row++)
        for (int half = 0; half < 2; half++) {
            __m512 *total = (__m512 *)totals[row] + half, scale = _mm512_load_ps(w->scales + 16 * half) * a[row].scale;
            *total = _mm512_fmadd_ps(_mm512_cvtepi32_ps(wide[row][half]), scale, *total);
        }
}

#else

static inline __m256i repeat(const void *four_bytes) { return (__m256i)_mm256_broadcast_ss(four_bytes); }

static inline __attribute__((always_inline)) void
tile(const int rows, const Weights *w, const Activations *a, __m256 totals[][2], const char *next, int64_t stride) {
    __m256i wide[TILE][2] = {0};
#pragma GCC unroll 1
    for (int group = 0; group < BLOCK / GROUP; group++) {
        __m256i sums[TILE][2];
        for (int row = 0; row < rows; row++) sums[row][0] = sums[row][1] = repeat(a[row].offsets[group]);
#pragma GCC unroll 8
        for (int i = 0; i < GROUP / 4; i++, next += stride) {
            const __m256i *weights = (const __m256i *)w->values[group * GROUP / 4 + i];
            __m256i low = weights[0], high = weights[1];
            __builtin_prefetch(next, 0, 2);
            for (int row = 0; row < rows; row++) {
                __m256i four = repeat(a[row].values + group * GROUP + 4 * i);
                sums[row][0] = _mm256_add_epi16(sums[row][0], _mm256_maddubs_epi16(low, four));
                sums[row][1] = _mm256_add_epi16(sums[row][1], _mm256_maddubs_epi16(high, four));
                /* Else the compiler reorders the additions, and runs out of registers. */
                __asm__("" : "+x"(sums[row][0]), "+x"(sums[row][1]));
            }
        }
        for (int row = 0; row < rows; row++)
            for (int half = 0; half < 2; half++) {
                __m256i widened = _mm256_madd_epi16(sums[row][half], _mm256_set1_epi16(1));
                wide[row][half] = _mm256_add_epi32(wide[row][half], widened);
                if (rows > 2) __asm__("" : "+m"(wide[row][half]));
            }
    }
    for (int row = 0; row < rows; row++)
        for (int half = 0; half < 2; half++) {
            __m256 scale = _mm256_loadu_ps(w->scales + 8 * half) * a[row].scale;
            totals[row][half] = _mm256_fmadd_ps(_mm256_cvtepi32_ps(wide[row][half]), scale, totals[row][half]);
        }
}

#endif
#endif

static inline void prepare(const float *source, int64_t count, Activations *into) {
    into->scale = quantise(source, count, ACTIVATION_NORM, 1, into->values);
    find_offsets(into);
}

/* `scratch` takes `activations_size` bytes for each row. */
void multiply(const float *x, int64_t rows, int64_t inputs, const Weights *weights, int64_t outputs, float *y,
              Activations *scratch, int64_t threads) {
    int64_t blocks = ceiling(inputs, BLOCK), panels = ceiling(outputs, PANEL);
#pragma omp parallel num_threads(threads)
    {
#pragma omp for collapse(2)
        for (int64_t block = 0; block < blocks; block++)
            for (int64_t row = 0; row < rows; row++)
                prepare(x + row * inputs + block * BLOCK, inputs - block * BLOCK, scratch + block * rows + row);
        for (int64_t first = 0; first < rows; first += CHUNK) {
            int count = rows - first < CHUNK ? rows - first : CHUNK;
            /* The tiles of a block share out the fetching, so that memory is read evenly while they compute. A lone
             * tile reads in order, and on CPUs without VNNI their own prefetcher serves that better. */
            int64_t stride = count > TILE || TILE == 8 ? 4 * PANEL / ceiling(count, TILE) : 0;
#pragma omp for schedule(guided, 2) nowait
            for (int64_t panel = 0; panel < panels; panel++) {
                _Alignas(64) __m256 totals[CHUNK][PANEL / 8];
                memset(totals, 0, count * sizeof totals[0]);
                for (int64_t block = 0; block < blocks; block++) {
                    const Weights *w = weights + panel * blocks + block;
                    const Activations *a = scratch + block * rows + first;
                    const char *next = (const char *)(w + 1);
                    for (int row = 0; row < count; row += TILE, next += 64 * stride) switch (count - row) {
#define ROWS(n) case n: tile(n, w, a + row, totals + row, next, stride); break;
                        ROWS(1) ROWS(2) ROWS(3)
#if TILE == 8
                        ROWS(4) ROWS(5) ROWS(6) ROWS(7)
#endif
                        default: tile(TILE, w, a + row, totals + row, next, stride);
                    }
                }
                int64_t left = outputs - panel * PANEL;
                for (int row = 0; row < count; row++) {
                    float *into = y + (first + row) * outputs + panel * PANEL;
                    if (left >= PANEL) memcpy(into, totals[row], sizeof totals[row]);
                    else memcpy(into, totals[row], left * sizeof(float));
                }
            }
        }
    }
}
