// Work on rings of rows on the CPU. Vectors run along time.

#include <array>
#include <vector>

#include "kernels/cpu/loops.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/rows.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace hd::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Shorts = hn::CappedTag<std::int16_t, vector_samples>;
constexpr Shorts shorts;
constexpr int lanes = static_cast<int>(hn::MaxLanes(shorts));

/// How many of the samples [first, end) lie side by side in memory.
HWY_INLINE int unbroken(const Rows& rows, int first, int end) {
    return lesser(end - first, rows.capacity - rows.place(first));
}

void sum_into_row(const Rows& in, int first_row, int end_row, std::int16_t gain, const Rows& out, int row,
                  int samples) {
    const auto factor = hn::Set(shorts, gain);
    const std::int64_t stride = in.stride;
    for (int i = 0, count = 0; i < samples; i += count) {
        count = unbroken(out, i, i + unbroken(in, i, samples));
        const std::int16_t* from = in.row(first_row) + in.place(i);
        std::int16_t* to = out.row(row) + out.place(i);
        // At most eight rows at a time, which is as many streams as the prefetcher follows well.
        for (int r = 0; r < end_row - first_row; r += 8) {
            const int rows = lesser(8, end_row - first_row - r);
            const bool last = gain != 0 && r + rows == end_row - first_row;
            for (int j = 0; j < count; j += lanes) {
                auto sum = r == 0 ? hn::Zero(shorts) : hn::Load(shorts, to + j);
                for (int k = 0; k < rows; ++k) {
                    const std::int16_t* at = from + (r + k) * stride + j;
                    if (j % vector_samples == 0) draw_in(at + rows * stride);
                    sum = hn::SaturatedAdd(sum, hn::Load(shorts, at));
                }
                draw_in(to + out.stride + j);
                hn::Store(last ? hn::MulFixedPoint15(sum, factor) : sum, shorts, to + j);
            }
        }
    }
}

void halve_row(const Rows& in, const Rows& out, int row, int samples) {
    const auto gain = hn::Set(shorts, pair_gain);
    for (int i = 0, count = 0; i < samples; i += count) {
        count = unbroken(out, i, i + unbroken(in, 2 * i, 2 * samples) / 2);
        const std::int16_t* from = in.row(row) + in.place(2 * i);
        std::int16_t* to = out.row(row) + out.place(i);
        const hn::RepartitionToWide<Shorts> ints;
        const auto ones = hn::Set(shorts, 1);
        for (std::ptrdiff_t j = 0; j < count; j += lanes) {
            for (int k = 0; k < 2 * lanes; k += vector_samples) draw_in(from + in.stride + 2 * j + k);
            draw_in(to + out.stride + j);
            const auto low = hn::WidenMulPairwiseAdd(ints, hn::Load(shorts, from + 2 * j), ones);
            const auto high = hn::WidenMulPairwiseAdd(ints, hn::Load(shorts, from + 2 * j + lanes), ones);
            hn::Store(hn::MulFixedPoint15(hn::OrderedDemote2To(shorts, low, high), gain), shorts, to + j);
        }
    }
}

void subtract_from_row(const Rows& data, int row, int rows, const CommonLevel& level, int samples) {
    const auto dither = hn::Set(shorts, static_cast<std::int16_t>(CommonLevel::dither(row)));
    const std::int16_t* levels = level.level;
    for (int i = 0, count = 0; i < samples; i += count) {
        count = unbroken(data, i, lesser(samples, round_up(i + 1, level.chunk)));
        const int share = level.share[static_cast<std::ptrdiff_t>(i / level.chunk) * rows + row];
        const auto gain = hn::Set(shorts, static_cast<std::int16_t>(CommonLevel::gain(share)));
        std::int16_t* at = data.row(row) + data.place(i);
        for (int j = 0; j < count; j += lanes) {
            const auto fine = hn::SaturatedAdd(hn::MulFixedPoint15(hn::LoadU(shorts, levels + i + j), gain), dither);
            const auto counts = hn::ShiftRight<CommonLevel::level_bits>(fine);
            hn::Store(hn::SaturatedSub(hn::Load(shorts, at + j), counts), shorts, at + j);
        }
    }
}

void cut_row(const Cut& cut, const double* delay, int row, std::int32_t* HWY_RESTRICT out) {
    std::fill_n(out, cut.bins, 0);
    const int first_row = cut.first_row + row * cut.per;
    const int end_row = lesser(first_row + cut.per, cut.end_row);
    const auto start_of = [&](int r) { return cut.start(delay != nullptr ? delay[r] : 0); };
    for (int r = first_row; r < end_row; ++r) {
        if (const int next = r + 6; next < cut.end_row) {  // every row is a miss in the cache
            const std::int16_t* ahead = cut.rows.row(next) + cut.rows.place(bounded(start_of(next), 0, cut.valid));
            for (int i = 0; i < lesser(cut.bins, 128) + vector_samples; i += vector_samples) hwy::Prefetch(ahead + i);
        }
        const int start = start_of(r);
        const int end = lesser(start + cut.bins, cut.valid);
        for (int i = greater(start, 0), count = 0; i < end; i += count) {
            count = unbroken(cut.rows, i, end);
            const std::int16_t* HWY_RESTRICT from = cut.rows.row(r) + cut.rows.place(i);
            for (int j = 0; j < count; ++j) out[i - start + j] += from[j];
        }
    }
}

void find_bursts_in_row(const BurstScan& scan, int row, std::vector<Burst>& found) {
    constexpr int run = 2048;
    std::array<std::int16_t, run + vector_samples> spare;  // written before it is read
    const auto gate = hn::Set(shorts, static_cast<std::int16_t>(BurstScan::gate));
    for (int level = 0; level <= scan.top; ++level) {
        const int cells = scan.samples >> level;
        for (int first = 0; first < cells; first += run) {
            const int count = lesser(run, cells - first);
            const std::int16_t* at =
                unwrapped(scan.levels[level], row, first, round_up(count, lanes) + 1, spare.data());
            for (int i = 0; i < count; i += lanes) {
                const auto pairs = hn::SaturatedAdd(hn::LoadU(shorts, at + i), hn::LoadU(shorts, at + i + 1));
                const auto passed = hn::Gt(hn::SaturatedAbs(pairs), gate);
                if (hn::AllFalse(shorts, passed)) [[likely]] {
                    continue;
                }
                for (std::uint64_t bits = hn::BitsFromMask(shorts, passed); bits != 0; bits &= bits - 1) {
                    const int cell = first + i + std::countr_zero(bits);
                    Burst burst{};
                    if (cell < cells && examine_burst(scan, level, row, cell, burst)) found.push_back(burst);
                }
            }
        }
    }
}

/// Bounds impulse_strength from above in 16 bits, and leaves the few cells that may pass to is_impulse_seed.
void find_impulses_in(const Scan& scan, int level, int first, int end, std::vector<ImpulseSeed>& found) {
    constexpr int run = 1024;
    std::array<std::array<std::int16_t, run + 2 * vector_samples>, impulse_rows> spare;
    std::array<const std::int16_t*, impulse_rows> rows{};
    for (int start = first; start < end; start += run) {
        const int count = lesser(run, end - start);
        for (int r = 0; r < impulse_rows; ++r) {
            rows[r] = impulse_reach + unwrapped(scan.levels[level], r, start - impulse_reach,
                                                round_up(count, lanes) + 2 * impulse_reach, spare[r].data());
        }
        for (int i = 0; i < count; i += lanes) {
            std::array<hn::Vec<Shorts>, impulse_rows> sums;
            auto passed = hn::MaskFalse(shorts);
            for (int r = 0; r < impulse_rows; ++r) {
                const auto pair = [&](int at) HWY_ATTR {
                    return hn::SaturatedAdd(hn::LoadU(shorts, rows[r] + i + at),
                                            hn::LoadU(shorts, rows[r] + i + at + 1));
                };
                const auto middle = pair(0);
                sums[r] = hn::SaturatedAdd(hn::SaturatedSub(middle, pair(-3)), hn::SaturatedSub(middle, pair(3)));
                passed = hn::Or(passed, hn::Gt(middle, hn::Set(shorts, 2000)));  // what follows may saturate
            }
            float gate = impulse_gate * 4 * group_sigma;
            HD_UNROLL
            for (int step = 1; step < impulse_rows; step *= 2, gate *= 1.414F) {
                auto highest = hn::Zero(shorts);
                for (int r = 0; r + step < impulse_rows; r += step)
                    highest = hn::Max(highest, hn::SaturatedAdd(sums[r], sums[r + step]));
                for (int r = 0; r < impulse_rows; r += 2 * step) sums[r] = hn::SaturatedAdd(sums[r], sums[r + step]);
                passed = hn::Or(passed, hn::Ge(highest, hn::Set(shorts, static_cast<std::int16_t>(gate))));
            }
            for (std::uint64_t bits = hn::BitsFromMask(shorts, passed); bits != 0; bits &= bits - 1) {
                const int cell = start + i + std::countr_zero(bits);
                if (cell < end && is_impulse_seed(scan, level, cell)) found.push_back({level, cell});
            }
        }
    }
}

}  // namespace
}  // namespace hd::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hd::kernels::cpu {

HWY_EXPORT(sum_into_row);
HWY_EXPORT(halve_row);
HWY_EXPORT(subtract_from_row);
HWY_EXPORT(cut_row);
HWY_EXPORT(find_bursts_in_row);
HWY_EXPORT(find_impulses_in);

void sum_into_row(const Rows& in, int first_row, int end_row, std::int16_t gain, const Rows& out, int row,
                  int samples) {
    HWY_DYNAMIC_DISPATCH(sum_into_row)(in, first_row, end_row, gain, out, row, samples);
}

void halve_row(const Rows& in, const Rows& out, int row, int samples) {
    HWY_DYNAMIC_DISPATCH(halve_row)(in, out, row, samples);
}

void subtract_from_row(const Rows& data, int row, int rows, const CommonLevel& level, int samples) {
    HWY_DYNAMIC_DISPATCH(subtract_from_row)(data, row, rows, level, samples);
}

void cut_row(const Cut& cut, const double* delay, int row, std::int32_t* out) {
    HWY_DYNAMIC_DISPATCH(cut_row)(cut, delay, row, out);
}

void find_bursts_in_row(const BurstScan& scan, int row, std::vector<Burst>& found) {
    HWY_DYNAMIC_DISPATCH(find_bursts_in_row)(scan, row, found);
}

void find_impulses_in(const Scan& scan, int level, int first, int end, std::vector<ImpulseSeed>& found) {
    HWY_DYNAMIC_DISPATCH(find_impulses_in)(scan, level, first, end, found);
}

}  // namespace hd::kernels::cpu
#endif
