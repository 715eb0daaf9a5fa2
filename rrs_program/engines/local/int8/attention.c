/* Attention in float32 over a float16 KV cache, with AVX2. Keys are read in place, wherever their slots lie.
 *
 * Every token is computed by itself and in the same order, so its result is the same in a prompt and in any batch.
 */
#include <immintrin.h>
#include <stdint.h>
#include <string.h>

enum { KEYS = 32, QUERIES = 4, WIDEST = 256 };

/* A tensor of (head, token, width), with its strides in floats. */
typedef struct {
    const float *data;
    int64_t head, token;
} Heads;

static inline __m256 widen(const uint16_t *halves) { return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)halves)); }

/* e^x for x up to 0, to a few parts in a million. The floor keeps products clear of slow, subnormal numbers. */
static inline __m256 exponential(__m256 x) {
    x = _mm256_max_ps(_mm256_set1_ps(-50), x) * 1.44269504f;
    __m256 whole = _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC), r = (x - whole) * 0.69314718f;
    __m256 series = 1 + r * (1 + r * (0.5f + r * (1 / 6.0f + r * (1 / 24.0f + r * (1 / 120.0f)))));
    return series * (__m256)_mm256_slli_epi32(_mm256_cvtps_epi32(whole + 127), 23);
}

/* Four queries that share a key head. The softmax is updated every 32 keys, so each slot is read from memory once. */
static void attend_four(const float queries[QUERIES][WIDEST], const uint16_t *cache, const int64_t *slots,
                        int64_t length, int64_t width, float sums[QUERIES][WIDEST]) {
    /* Each of these vectors holds the four queries twice: for an even key, and for an odd one. */
    __m256 best = _mm256_set1_ps(-1e30f), total = {0};
    for (int q = 0; q < QUERIES; q++) memset(sums[q], 0, width * sizeof(float));
    for (int64_t first = 0; first < length; first += KEYS) {
        const uint16_t *entries[KEYS];
        __m256 scores[KEYS / 2], before = best;
        int count = length - first < KEYS ? length - first : KEYS, pairs = (count + 1) / 2;
        for (int k = 0; k < 2 * pairs; k++) entries[k] = cache + slots[first + k - (k == count)] * 2 * width;
        for (int pair = 0; pair < pairs; pair++) {
            int64_t ahead = first + 2 * pair + KEYS < length - 1 ? first + 2 * pair + KEYS : 0;
            const uint16_t *next = cache + slots[ahead] * 2 * width, *after = cache + slots[ahead + !!ahead] * 2 * width;
            __m256 even[QUERIES] = {0}, odd[QUERIES] = {0};
            for (int64_t start = 0; start < width; start += 16) {
                __builtin_prefetch(next + 2 * start, 0, 2);
                __builtin_prefetch(after + 2 * start, 0, 2);
                for (int64_t i = start; i < start + 16; i += 8) {
                    __m256 one = widen(entries[2 * pair] + i), other = widen(entries[2 * pair + 1] + i);
                    for (int q = 0; q < QUERIES; q++) {
                        __m256 query = _mm256_loadu_ps(queries[q] + i);
                        __asm__("" : "+x"(query)); /* Load it once, not for each key. */
                        even[q] += query * one;
                        odd[q] += query * other;
                    }
                }
            }
            __m256 a = _mm256_hadd_ps(_mm256_hadd_ps(even[0], even[1]), _mm256_hadd_ps(even[2], even[3]));
            __m256 b = _mm256_hadd_ps(_mm256_hadd_ps(odd[0], odd[1]), _mm256_hadd_ps(odd[2], odd[3]));
            scores[pair] = _mm256_permute2f128_ps(a, b, 0x21) + _mm256_blend_ps(a, b, 0xF0);
            best = _mm256_max_ps(best, scores[pair]);
        }
        if (count % 2) scores[pairs - 1] = _mm256_blend_ps(scores[pairs - 1], _mm256_set1_ps(-1e30f), 0xF0);
        best = _mm256_max_ps(best, _mm256_permute2f128_ps(best, best, 1));
        __m256 shrink = exponential(before - best);
        total *= shrink;
        for (int pair = 0; pair < pairs; pair++) total += scores[pair] = exponential(scores[pair] - best);
        for (int64_t i = 0; i < width; i += 16) {
            __m256 low[QUERIES], high[QUERIES];
            for (int q = 0; q < QUERIES; q++) {
                low[q] = _mm256_loadu_ps(sums[q] + i) * shrink[q];
                high[q] = _mm256_loadu_ps(sums[q] + i + 8) * shrink[q];
            }
            for (int k = 0; k < count; k++) {
                __m256 one = widen(entries[k] + width + i), other = widen(entries[k] + width + i + 8);
                for (int q = 0; q < QUERIES; q++) {
                    __m256 weight = _mm256_broadcast_ss((const float *)scores + QUERIES * k + q);
                    low[q] += weight * one;
                    high[q] += weight * other;
                }
            }
            for (int q = 0; q < QUERIES; q++) {
                _mm256_storeu_ps(sums[q] + i, low[q]);
                _mm256_storeu_ps(sums[q] + i + 8, high[q]);
            }
        }
    }
    for (int q = 0; q < QUERIES; q++) {
        float inverse = 1 / (total[q] + total[q + QUERIES]);
        for (int64_t i = 0; i < width; i++) sums[q][i] *= inverse;
    }
}

static inline void narrow(Heads from, int64_t head, int64_t token, int64_t width, uint16_t *into) {
    for (int64_t i = 0; i < width; i += 8) {
        __m256 values = _mm256_loadu_ps(from.data + head * from.head + token * from.token + i);
        _mm_storeu_si128((__m128i *)(into + i), _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
    }
}

/* Store the tokens' keys and values, and attend. `cache` is (key head, slot, key or value, width), with `capacity`
 * slots. Token t sees `slots` from `bounds[t][0]` to before `bounds[t][1]`, and the last of those is its own.
 * `output` is (token, head, width). The width is a multiple of 16. */
void attend(Heads query, Heads key, Heads value, int64_t tokens, int64_t heads, int64_t key_heads, int64_t width,
            uint16_t *cache, int64_t capacity, const int64_t *slots, const int64_t bounds[][2], int64_t window,
            float scaling, float *output, int64_t threads) {
    int64_t group = heads / key_heads;
#pragma omp parallel num_threads(threads)
    {
#pragma omp for collapse(2)
        for (int64_t head = 0; head < key_heads; head++)
            for (int64_t token = 0; token < tokens; token++) {
                uint16_t *entry = cache + (head * capacity + slots[bounds[token][1] - 1]) * 2 * width;
                narrow(key, head, token, width, entry);
                narrow(value, head, token, width, entry + width);
            }
#pragma omp for collapse(3) schedule(dynamic)
        for (int64_t head = 0; head < key_heads; head++)
            for (int64_t token = 0; token < tokens; token++)
                for (int64_t first = 0; first < group; first += QUERIES) {
                    _Alignas(64) float queries[QUERIES][WIDEST], sums[QUERIES][WIDEST];
                    int64_t start = bounds[token][0], end = bounds[token][1], at = head * group + first;
                    int count = group - first < QUERIES ? group - first : QUERIES;
                    if (window && end - start > window) start = end - window;
                    for (int q = 0; q < QUERIES; q++) {
                        const float *from = query.data + (at + q % count) * query.head + token * query.token;
                        for (int64_t i = 0; i < width; i++) queries[q][i] = from[i] * scaling;
                    }
                    attend_four(queries, cache + head * capacity * 2 * width, slots + start, end - start, width, sums);
                    for (int q = 0; q < count; q++)
                        memcpy(output + (token * heads + at + q) * width, sums[q], width * sizeof(float));
                }
    }
}
