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

/// Stretches to draw into the cache meanwhile.
using Ahead = std::array<const std::int16_t*, 2>;

/// Calls take(i, sum of the sources at i) for each vector of `count` samples.
template <int Terms, class Take>
HWY_INLINE void sum_fixed(const Sources& sources, Ahead ahead, int count, Take take) {
    std::array<const std::int16_t*, Terms> from;  // a copy that stays in registers
    std::copy_n(sources.begin(), Terms, from.begin());
    const auto vector = [&](std::ptrdiff_t i) HWY_ATTR {
        Vector sum = hn::LoadU(shorts, from[0] + i);
        HD_UNROLL
        for (int j = 1; j < Terms; ++j) sum = hn::SaturatedAdd(sum, hn::LoadU(shorts, from[j] + i));
        take(i, sum);
    };
    std::ptrdiff_t i = 0;
    for (; i + vector_samples <= count; i += vector_samples) {
        for (const std::int16_t* later : ahead) {
            if (later != nullptr) draw_in(later + i);
        }
        HD_UNROLL
        for (int j = 0; j < vector_samples; j += lanes) vector(i + j);
    }
    for (; i < count; i += lanes) vector(i);
}

template <int Terms = 1, int Most = most_terms, class Take>
HWY_INLINE void sum_terms(const Sources& sources, int terms, Ahead ahead, int count, Take take) {
    if (terms == Terms) {
        sum_fixed<Terms>(sources, ahead, count, take);
    } else if constexpr (Terms < Most) {
        sum_terms<Terms + 1, Most>(sources, terms, ahead, count, take);
    }
}

std::int16_t* reserve(hwy::AlignedVector<std::int16_t>& buffer, std::int64_t size) {
    if (std::ssize(buffer) < size) buffer.resize(size);
    return buffer.data();
}

void dedisperse_part(const Tree& tree, int part, const Rows& channels, const Rows& out, int samples) {
    thread_local std::array<hwy::AlignedVector<std::int16_t>, 3> buffers;
    const int longest = scratch_stride(samples, tree.stages[0].most_extra);
    std::int16_t* sums = reserve(buffers[2], std::int64_t{most_terms + 1} * longest);
    std::int16_t* spare = sums + longest;
    Rows in = channels;
    int coming = 0;  // the next channel to draw into the cache
    for (int s = 0; s < tree.stage_count; ++s) {
        const Stage& stage = tree.stages[s];
        const int rows = stage.first_row[part + 1] - stage.first_row[part];
        Rows to = out;
        if (s + 1 < tree.stage_count) {
            const int stride = scratch_stride(samples, stage.most_extra);
            to = {reserve(buffers[s % 2], static_cast<std::int64_t>(rows) * stride), stride, stride, 0};
        }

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
            const Vector gain = hn::Set(shorts, row.gain);
            const auto store = [=](std::ptrdiff_t i, Vector sum)
                                   HWY_ATTR { hn::Store(hn::MulFixedPoint15(sum, gain), shorts, result + i); };
            Ahead ahead{};
            if (s == 0) {
                const int next = stage.terms[row.first_term + row.terms - 1].row + 1;
                coming = greater(coming, next);
                for (const std::int16_t*& later : ahead) {
                    if (coming < next + 8) later = in.row(coming++) + in.origin;
                }
            }
            if (s + 1 < tree.stage_count) {
                sum_terms(sources, row.terms, ahead, count, store);
            } else {
                ahead[0] = result + to.stride;
                sum_terms(sources, row.terms, ahead, count,
                          [=](std::ptrdiff_t i, Vector sum) HWY_ATTR { hn::Store(sum, shorts, sums + i); });
                sum_terms<1, widest_boxcar>({sums, sums + 1, sums + 2}, 1 + row.extra, {}, samples, store);
            }
        }
        in = to;
    }
}

/// Whether any of a trial's sums at samples [first, end) passes `gate`. Nearly all the filter's time goes here, so
/// nothing is stored or copied: the stretch is cut wherever one of the rings wraps.
template <int Terms>
HWY_INLINE bool any_passes(const Filter& filter, const Trial& trial, const std::int16_t* later, int first, int end,
                           int gate) {
    if constexpr (Terms < most_parts) {
        if (trial.parts > Terms) return any_passes<Terms + 1>(filter, trial, later, first, end, gate);
    }
    Vector highest = hn::Zero(shorts);
    for (int count = 0; first < end; first += count, later += count) {
        count = end - first;
        Sources sources;  // only the first Terms are read
        HD_UNROLL
        for (int j = 0; j < Terms; ++j) {
            const Term& term = filter.terms[trial.first_term + j];
            const Rows& rows = filter.parts[trial.first_part + j];
            const int at = rows.place(first + term.offset);
            sources[j] = rows.row(term.row) + at;
            count = lesser(count, rows.capacity - at);
        }
        const int whole = count / lanes * lanes;
        sum_fixed<Terms>(sources, {later}, whole,
                         [&](std::ptrdiff_t, Vector sum) HWY_ATTR { highest = hn::Max(highest, sum); });
        for (int j = 0; j < Terms; ++j) sources[j] += whole;  // a row has a spare vector after its ring
        sum_fixed<Terms>(sources, {}, 1, [&](std::ptrdiff_t, Vector sum) HWY_ATTR {
            highest = hn::Max(highest, hn::IfThenElseZero(hn::FirstN(shorts, count - whole), sum));
        });
    }
    return !hn::AllFalse(shorts, hn::Gt(highest, hn::Set(shorts, static_cast<std::int16_t>(gate))));
}

/// Finds the peaks among `count` sums of a trial, from its sample `first`.
HWY_NOINLINE void list_peaks(const Filter& filter, int index, int first, int count, std::vector<Peak>& found) {
    using Buffer = std::array<std::int16_t, filter_run + 2 * vector_samples>;
    std::array<Buffer, most_parts> spare;  // written before it is read
    Buffer sums;
    const Trial& trial = filter.trials[index];
    const int needed = round_up(round_up(count, lanes) + 2 * peak_reach, lanes);
    Sources sources{};
    for (int j = 0; j < trial.parts; ++j) {
        const Term& term = filter.terms[trial.first_term + j];
        sources[j] = unwrapped(filter.parts[trial.first_part + j], term.row, first - peak_reach + term.offset, needed,
                               spare[j].data());
    }
    sum_terms<1, most_parts>(sources, trial.parts, {}, needed,
                             [&](std::ptrdiff_t i, Vector sum) HWY_ATTR { hn::StoreU(sum, shorts, &sums[i]); });
    const Vector gate = hn::Set(shorts, static_cast<std::int16_t>(filter.gate(trial, first / filter_run)));
    for (int i = 0; i < count; i += lanes) {
        const std::int16_t* at = &sums[i + peak_reach];
        const auto sum = [at](int offset) HWY_ATTR { return hn::LoadU(shorts, at + offset); };
        auto passed = hn::Gt(sum(0), gate);
        if (hn::AllFalse(shorts, passed)) continue;
        // Beside a bright pulse whole rows pass the gate. Most fail it by far once their footing is taken off.
        const Vector footing =
            hn::Max(hn::Min(sum(-3), hn::Min(sum(-6), sum(-9))), hn::Min(sum(3), hn::Min(sum(6), sum(9))));
        passed = hn::And(passed, hn::Gt(hn::SaturatedSub(sum(0), footing), hn::ShiftRight<1>(gate)));
        for (std::uint64_t bits = hn::BitsFromMask(shorts, passed); bits != 0; bits &= bits - 1) {
            const int j = std::countr_zero(bits);
            const float snr = i + j < count ? examine_peak(filter, trial, at + j, first + i + j) : 0;
            if (snr > 0) found.push_back({filter.level, index, first + i + j, snr});
        }
    }
}

void find_peaks_in(const Filter& filter, int first_trial, int end_trial, std::vector<Peak>& found) {
    int gate = 0;
    for (int run = 0; run < filter.runs(); ++run) {
        const int first = run * filter_run;
        const int end = lesser(first + filter_run, filter.end);
        for (int index = first_trial; index < end_trial; ++index) {
            const Trial& trial = filter.trials[index];
            if (index == first_trial || trial.first_part != (&trial - 1)->first_part ||
                trial.parts != (&trial - 1)->parts) {
                gate = filter.gate(trial, run);
            }
            // Trials of n parts move on to a new row in each part about once in n.
            const Trial& coming = filter.trials[lesser(index + trial.parts, filter.trial_count - 1)];
            const int part = index & (std::bit_floor(coming.parts) - 1);
            const Term& term = filter.terms[coming.first_term + part];
            const Rows& rows = filter.parts[coming.first_part + part];
            const std::int16_t* later = rows.row(term.row) + rows.place(first + term.offset);
            if (any_passes<1>(filter, trial, later, first, end, gate))
                list_peaks(filter, index, first, end - first, found);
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
