// Dedispersion and the matched filter on the CPU. Both are bound by loads, one for each term of each vector, so a part
// is taken through all its stages on a stretch of time short enough to stay in the cache.

#include <array>
#include <vector>

#include "kernels/cpu/loops.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/tree.cpp"
#include <hwy/aligned_allocator.h>
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace hd::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Shorts = hn::CappedTag<std::int16_t, vector_samples>;
using Vector = hn::Vec<Shorts>;
constexpr Shorts shorts;
constexpr int lanes = static_cast<int>(hn::MaxLanes(shorts));

using Sources = std::array<const std::int16_t*, most_terms>;

/// Calls take(i, sum of the sources at i) for each vector of `count` samples.
template <int Terms, class Take>
HWY_INLINE void sum_fixed(const Sources& sources, int count, Take take) {
    std::array<const std::int16_t*, Terms> from;  // NOLINT(*-member-init): a copy that stays in registers
    std::copy_n(sources.begin(), Terms, from.begin());
#pragma GCC unroll 2
    for (std::ptrdiff_t i = 0; i < count; i += lanes) {
        Vector sum = hn::LoadU(shorts, from[0] + i);
        HD_UNROLL
        for (int j = 1; j < Terms; ++j) sum = hn::SaturatedAdd(sum, hn::LoadU(shorts, from[j] + i));
        take(i, sum);
    }
}

template <int Terms = 1, class Take>
HWY_INLINE void sum_terms(const Sources& sources, int terms, int count, Take take) {
    if (terms == Terms) {
        sum_fixed<Terms>(sources, count, take);
    } else if constexpr (Terms < most_terms) {
        sum_terms<Terms + 1>(sources, terms, count, take);
    }
}

std::int16_t* reserve(hwy::AlignedVector<std::int16_t>& buffer, std::int64_t size) {
    if (std::ssize(buffer) < size) buffer.resize(size);
    return buffer.data();
}

void dedisperse_part(const Tree& tree, int part, const Rows& channels, const Rows& out, int samples) {
    thread_local std::array<hwy::AlignedVector<std::int16_t>, 3> buffers;
    const int longest = scratch_stride(samples, tree.stages[0].most_extra);
    std::int16_t* spare = reserve(buffers[2], static_cast<std::int64_t>(most_terms) * longest);
    Rows in = channels;
    for (int s = 0; s < tree.stage_count; ++s) {
        const Stage& stage = tree.stages[s];
        const int rows = stage.first_row[part + 1] - stage.first_row[part];
        Rows to = out;
        if (s + 1 < tree.stage_count) {
            const int stride = scratch_stride(samples, stage.most_extra);
            to = {reserve(buffers[s % 2], static_cast<std::int64_t>(rows) * stride), stride, stride, 0};
        }
        const Vector gain = hn::Set(shorts, stage.gain);
        for (int r = 0; r < rows; ++r) {
            const SumRow& row = stage.rows[stage.first_row[part] + r];
            const int count = round_up(samples + row.extra, lanes);
            Sources sources{};
            for (int j = 0; j < row.terms; ++j) {
                const Term& term = stage.terms[row.first_term + j];
                sources[j] =
                    unwrapped(in, term.row, term.offset, count, spare + static_cast<std::ptrdiff_t>(j) * longest);
            }
            std::int16_t* result = to.row(r) + to.origin;
            sum_terms(sources, row.terms, count, [=](std::ptrdiff_t i, Vector sum) HWY_ATTR {
                hn::Store(hn::MulFixedPoint15(sum, gain), shorts, result + i);
            });
        }
        in = to;
    }
}

template <int Width>
HWY_INLINE Vector boxcars(const std::int16_t* at) {
    Vector sum = hn::LoadU(shorts, at);
    if constexpr (Width > 1) sum = hn::SaturatedAdd(sum, hn::LoadU(shorts, at + 1));
    if constexpr (Width > 2) sum = hn::SaturatedAdd(sum, hn::LoadU(shorts, at - 1));
    return sum;
}

/// Finds the peaks of one width among `count` sums of a trial, the first of which is its sample `first`.
template <int Width>
HWY_INLINE void find_width(const Filter& filter, int index, const std::int16_t* sums, int first, int count,
                           std::vector<Peak>& found) {
    const Trial& trial = filter.trials[index];
    const Vector gate = hn::Set(shorts, static_cast<std::int16_t>(filter.gate(trial, Width)));
    Vector highest = hn::Zero(shorts);
#pragma GCC unroll 2
    for (int i = 0; i < count; i += lanes) highest = hn::Max(highest, boxcars<Width>(sums + i));
    if (hn::AllFalse(shorts, hn::Gt(highest, gate))) [[likely]] {
        return;
    }
    // Beside a bright pulse whole rows pass the gate. Those that fail it by far once their footing is taken off are
    // ruled out here, a vector at a time.
    const Vector loose_gate = hn::ShiftRight<1>(gate);
    for (int i = 0; i < count; i += lanes) {
        const std::int16_t* at = sums + i;
        const Vector here = boxcars<Width>(at);
        auto passed = hn::Gt(here, gate);
        if (hn::AllFalse(shorts, passed)) continue;
        const Vector before = hn::Min(boxcars<Width>(at - 3), hn::Min(boxcars<Width>(at - 6), boxcars<Width>(at - 9)));
        const Vector after = hn::Min(boxcars<Width>(at + 3), hn::Min(boxcars<Width>(at + 6), boxcars<Width>(at + 9)));
        passed = hn::And(passed, hn::Gt(hn::SaturatedSub(here, hn::Max(before, after)), loose_gate));
        for (std::uint64_t bits = hn::BitsFromMask(shorts, passed); bits != 0; bits &= bits - 1) {
            const int j = i + std::countr_zero(bits);
            const float snr = j < count ? examine_peak(filter, trial, sums + j, first + j, Width) : 0;
            if (snr > 0) found.push_back({index, first + j, Width, snr});
        }
    }
}

void find_peaks_in(const Filter& filter, int first_trial, int end_trial, std::vector<Peak>& found) {
    constexpr int run = 2048;
    constexpr int length = run + 3 * vector_samples;
    alignas(64) std::array<std::int16_t, length> sums{};
    std::array<std::array<std::int16_t, length>, most_parts> spare;  // NOLINT(*-member-init): written before it is read
    for (int first = 0; first < filter.end; first += run) {
        const int count = lesser(run, filter.end - first);
        const int needed = round_up(count, lanes) + 2 * peak_reach;
        for (int index = first_trial; index < end_trial; ++index) {
            const Trial& trial = filter.trials[index];
            Sources sources{};
            for (int j = 0; j < trial.parts; ++j) {
                const Term& term = filter.terms[trial.first_term + j];
                sources[j] = unwrapped(filter.parts[trial.first_part + j], term.row, first - peak_reach + term.offset,
                                       round_up(needed, lanes), spare[j].data());
            }
            const std::int16_t* series = sources[0];
            if (trial.parts > 1) {
                series = sums.data();
                sum_terms(sources, trial.parts, needed,
                          [&](std::ptrdiff_t i, Vector sum) HWY_ATTR { hn::Store(sum, shorts, &sums[i]); });
            }
            if (trial.narrowest <= 1) find_width<1>(filter, index, series + peak_reach, first, count, found);
            if (trial.narrowest <= 2) find_width<2>(filter, index, series + peak_reach, first, count, found);
            find_width<widest_boxcar>(filter, index, series + peak_reach, first, count, found);
        }
    }
}

}  // namespace
}  // namespace hd::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hd::kernels::cpu {

HWY_EXPORT(dedisperse_part);
HWY_EXPORT(find_peaks_in);

void dedisperse_part(const Tree& tree, int part, const Rows& channels, const Rows& out, int samples) {
    HWY_DYNAMIC_DISPATCH(dedisperse_part)(tree, part, channels, out, samples);
}

void find_peaks_in(const Filter& filter, int first_trial, int end_trial, std::vector<Peak>& found) {
    HWY_DYNAMIC_DISPATCH(find_peaks_in)(filter, first_trial, end_trial, found);
}

}  // namespace hd::kernels::cpu
#endif
