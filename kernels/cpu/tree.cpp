// Dedispersion and the matched filter on the CPU. Both are bound by loads, one for each term of each vector, so a part
// is taken through all its stages on a stretch of time short enough to stay in the cache.

#include <array>
#include <limits>
#include <numeric>
#include <utility>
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

/// Takes the sums of `sum_terms` to the samples of a row.
HWY_INLINE auto storing(std::int16_t* to, std::int16_t gain, std::int16_t most = most_count) {
    return [to, gain = hn::Set(shorts, gain), most = hn::Set(shorts, most)](std::ptrdiff_t i, Vector sum) HWY_ATTR {
        const Vector scaled = hn::MulFixedPoint15(sum, gain);
        hn::Store(hn::Clamp(scaled, hn::Neg(most), most), shorts, to + i);
    };
}

/// The cleaned stretches of channels that some successive rows of the first stage read.
class CleanedChannels {
public:
    CleanedChannels(const Dedispersion& job, int end_row) : job_(job), stage_(job.tree->stages[0]), end_row_(end_row) {}

    /// Rows must be asked for in order. Each also has a share of the next channels drawn into the cache.
    Sources sources_of(int index, Ahead& ahead) {
        if (index >= served_) clean_from(index);
        const SumRow& row = stage_.rows[index];
        Sources sources{};
        for (int j = 0; j < row.terms; ++j) sources[j] = starts_[j] + stage_.terms[row.first_term + j].offset;
        for (std::size_t i = 0; i < ahead.size() && served_ < end_row_; ++i) {
            const SumRow& next = stage_.rows[served_];
            if (drawn_ == next.terms) break;
            const Term& term = stage_.terms[next.first_term + drawn_++];
            ahead[i] = &job_.channels.from(term.offset).row(term.row).at(0, 0);
        }
        return sources;
    }

private:
    /// Rows of one node read the same channels, the further back the higher their DM.
    void clean_from(int index) {
        thread_local hwy::AlignedVector<std::int16_t> buffer;
        const auto terms_of = [&](int row) { return &stage_.terms[stage_.rows[row].first_term]; };
        const int stride = 3 * scratch_stride(job_.samples, stage_.most_extra);
        const int terms = stage_.rows[index].terms;
        const Term* own = terms_of(index);
        std::array<int, most_terms> firsts{};
        std::array<int, most_terms> ends{};
        firsts.fill(std::numeric_limits<int>::max());
        ends.fill(std::numeric_limits<int>::min());
        for (served_ = index; served_ < end_row_ && terms_of(served_)->row == own->row; ++served_) {
            const Term* term = terms_of(served_);
            if (std::abs(term->offset - own->offset) > stride / 2 - vector_samples) break;
            for (int j = 0; j < terms; ++j) {
                firsts[j] = lesser(firsts[j], term[j].offset & -vector_samples);
                ends[j] = greater(ends[j], term[j].offset + job_.samples + stage_.rows[served_].extra);
            }
        }
        int size = 0;
        for (int j = 0; j < terms; ++j) size += round_up(ends[j] - firsts[j], vector_samples) + vector_samples;
        std::int16_t* to = reserve(buffer, size);
        for (int j = 0; j < terms; ++j) {
            const int count = round_up(ends[j] - firsts[j], tile_samples);
            cpu::clean_row(job_.channels, job_.trigger, own[j].row, firsts[j], count, to);
            starts_[j] = to - firsts[j];
            to += round_up(count, vector_samples) + vector_samples;
        }
        drawn_ = 0;
    }

    const Dedispersion& job_;
    const Stage& stage_;
    int end_row_;
    int served_ = 0;    ///< the end of the rows that the stretches serve
    int drawn_ = 0;     ///< of the next row's terms
    Sources starts_{};  ///< where sample 0 of each would be
};

void dedisperse_part(const Dedispersion& job, int part) {
    thread_local std::array<hwy::AlignedVector<std::int16_t>, 2> buffers;
    const Tree& tree = *job.tree;
    CleanedChannels channels(job, tree.stages[0].first_row[part + 1]);
    const std::int16_t* in = nullptr;
    std::ptrdiff_t in_stride = 0;
    for (int s = 0; s < tree.stage_count; ++s) {
        const Stage& stage = tree.stages[s];
        const bool last = s + 1 == tree.stage_count;
        const int first = stage.first_row[part];
        const int end = stage.first_row[part + 1];
        const std::ptrdiff_t stride = scratch_stride(job.samples, stage.most_extra);
        std::int16_t* scratch = reserve(buffers[s % 2], (last ? 1 : end - first) * stride);
        Rows coming = last && first < end ? job.out.group(first) : Rows();
        for (int index = first; index < end; ++index) {
            const SumRow& row = stage.rows[index];
            const int count = round_up(job.samples + row.extra, lanes);
            Ahead ahead{};
            Sources sources = s == 0 ? channels.sources_of(index, ahead) : Sources();
            for (int j = 0; s > 0 && j < row.terms; ++j) {
                const Term& term = stage.terms[row.first_term + j];
                sources[j] = in + (term.row - tree.stages[s - 1].first_row[part]) * in_stride + term.offset;
            }
            if (!last) {
                sum_terms(sources, row.terms, ahead, count, storing(scratch + (index - first) * stride, row.gain));
                continue;
            }
            const Rows out = std::exchange(coming, job.out.group(lesser(index + 1, end - 1)));
            ahead[0] = &coming.at(0, 0);
            sum_terms(sources, row.terms, ahead, count,
                      [=](std::ptrdiff_t i, Vector sum) HWY_ATTR { hn::Store(sum, shorts, scratch + i); });
            for (int i = 0, run = 0; i < job.samples; i += run) {
                run = lesser(job.samples - i, out.capacity - out.place(i));
                sum_terms<1, widest_boxcar>({scratch + i, scratch + i + 1, scratch + i + 2}, 1 + row.extra, {}, run,
                                            storing(&out.at(0, i), row.gain, tree.most));
            }
        }
        in = scratch;
        in_stride = stride;
    }
}

/// The highest of a trial's sums at samples [first, end), in each lane. Nearly all the filter's time goes here, so
/// nothing is stored or copied: the stretch is cut wherever one of the rings wraps.
template <int Terms>
HWY_INLINE Vector highest_sums(const Filter& filter, const Trial& trial, const std::int16_t* later, int first,
                               int end) {
    if constexpr (Terms < most_parts) {
        if (trial.parts > Terms) return highest_sums<Terms + 1>(filter, trial, later, first, end);
    }
    Vector highest = hn::Zero(shorts);
    for (int count = 0; first < end; first += count, later += count) {
        count = end - first;
        Sources sources;  // only the first Terms are read
        HD_UNROLL
        for (int j = 0; j < Terms; ++j) {
            const Term& term = filter.terms[trial.first_term + j];
            const Rows row = filter.parts.from(first + term.offset).group(term.row);
            sources[j] = row.data + row.origin;
            count = lesser(count, row.capacity - row.origin);
        }
        const int whole = count / lanes * lanes;
        sum_fixed<Terms>(sources, {later}, whole,
                         [&](std::ptrdiff_t, Vector sum) HWY_ATTR { highest = hn::Max(highest, sum); });
        for (int j = 0; j < Terms; ++j) sources[j] += whole;  // a row has a spare vector after its ring
        sum_fixed<Terms>(sources, {}, 1, [&](std::ptrdiff_t, Vector sum) HWY_ATTR {
            highest = hn::Max(highest, hn::IfThenElseZero(hn::FirstN(shorts, count - whole), sum));
        });
    }
    return highest;
}

/// Finds the peaks above `least` among `count` sums of a trial, from its sample `first`.
HWY_NOINLINE void list_peaks(const Filter& filter, int index, int first, int count, int least,
                             std::vector<Peak>& found) {
    using Buffer = std::array<std::int16_t, filter_run + 2 * vector_samples>;
    std::array<Buffer, most_parts> spare;  // written before it is read
    Buffer sums;
    const Trial& trial = filter.trials[index];
    const int needed = round_up(round_up(count, lanes) + 2 * peak_reach, lanes);
    Sources sources{};
    for (int j = 0; j < trial.parts; ++j) {
        const Term& term = filter.terms[trial.first_term + j];
        sources[j] = unwrapped(filter.parts.from(first - peak_reach + term.offset).group(term.row), 0, 0, needed,
                               spare[j].data());
    }
    sum_terms<1, most_parts>(sources, trial.parts, {}, needed,
                             [&](std::ptrdiff_t i, Vector sum) HWY_ATTR { hn::StoreU(sum, shorts, &sums[i]); });
    const Vector gate = hn::Set(shorts, static_cast<std::int16_t>(least));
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
    // The least variances anywhere give a gate that serves a whole band, and is nearly always high enough.
    std::array<float, most_parts> least{};
    least.fill(std::numeric_limits<float>::max());
    for (int i = 0; i < filter.runs() * most_parts; ++i)
        least[i % most_parts] = lesser(least[i % most_parts], filter.least_variance[i]);
    int gate = 0;
    for (int first = 0; first < filter.end; first += filter_run) {
        const int end = lesser(first + filter_run, filter.end);
        for (int index = first_trial; index < end_trial; ++index) {
            const Trial& trial = filter.trials[index];
            if (index == first_trial || trial.first_part != (&trial - 1)->first_part ||
                trial.parts != (&trial - 1)->parts) {
                const float* own = &least[trial.first_part];
                gate = filter.gate(trial, std::reduce(own, own + trial.parts));
            }
            // Trials of n parts move on to a new row in each part about once in n.
            const Trial& coming = filter.trials[lesser(index + trial.parts, filter.trial_count - 1)];
            const int part = index & (std::bit_floor(coming.parts) - 1);
            const Term& term = filter.terms[coming.first_term + part];
            const std::int16_t* later = &filter.parts.from(first + term.offset).group(term.row).at(0, 0);
            const Vector highest = highest_sums<1>(filter, trial, later, first, end);
            const auto passes = [&](int limit) HWY_ATTR {
                return !hn::AllFalse(shorts, hn::Gt(highest, hn::Set(shorts, static_cast<std::int16_t>(limit))));
            };
            if (!passes(gate)) continue;
            if (const int closer = filter.gate_within(trial, first, end); passes(closer))
                list_peaks(filter, index, first, end - first, closer, found);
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

void dedisperse_part(const Dedispersion& job, int part) { HWY_DYNAMIC_DISPATCH(dedisperse_part)(job, part); }

void find_peaks_in(const Filter& filter, int first_trial, int end_trial, std::vector<Peak>& found) {
    HWY_DYNAMIC_DISPATCH(find_peaks_in)(filter, first_trial, end_trial, found);
}

}  // namespace hd::kernels::cpu
#endif
