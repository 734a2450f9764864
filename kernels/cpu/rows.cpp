// Work on rows of channels on the CPU. Vectors run along time.

#include <array>
#include <vector>

#include "kernels/cpu/loops.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/rows.cpp"
#include <hwy/aligned_allocator.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace hd::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Shorts = hn::CappedTag<std::int16_t, vector_samples>;
using Ints = hn::RepartitionToWide<Shorts>;
constexpr Shorts shorts;
constexpr Ints ints;
constexpr int lanes = static_cast<int>(hn::MaxLanes(shorts));

/// How many of the samples [first, end) lie side by side in memory.
HWY_INLINE int unbroken(const Rows& rows, int first, int end) {
    return lesser(end - first, rows.capacity - rows.place(first));
}

void halve_row(const Rows& in, const Rows& out, int row, int samples) {
    const auto gain = hn::Set(shorts, pair_gain);
    const auto ones = hn::Set(shorts, 1);
    const auto least = hn::OddEven(hn::Set(shorts, -1), ones);
    for (int i = 0, count = 0; i < samples; i += count) {
        count = unbroken(out, i, i + unbroken(in, 2 * i, 2 * samples) / 2);
        const std::int16_t* from = in.row(row) + in.place(2 * i);
        std::int16_t* to = out.row(row) + out.place(i);
        for (std::ptrdiff_t j = 0; j < count; j += lanes) {
            for (int k = 0; k < 2 * lanes; k += vector_samples) draw_in(from + in.stride + 2 * j + k);
            draw_in(to + out.stride + j);
            const auto low = hn::Load(shorts, from + 2 * j);
            const auto high = hn::Load(shorts, from + 2 * j + lanes);
            const auto sums = hn::OrderedDemote2To(shorts, hn::WidenMulPairwiseAdd(ints, low, ones),
                                                   hn::WidenMulPairwiseAdd(ints, high, ones));
            const auto either = hn::OrderedDemote2To(shorts, hn::BitCast(ints, low), hn::BitCast(ints, high));
            const auto counts = hn::MulFixedPoint15(sums, gain);
            const auto live = hn::IfThenZeroElse(hn::Eq(either, hn::Zero(shorts)), least);
            hn::Store(hn::IfThenElse(hn::Eq(counts, hn::Zero(shorts)), live, counts), shorts, to + j);
        }
    }
}

void probe_channel(const Probing& job, int channel, Probing::Value* out) {
    const CoarseLayout& layout = job.layout;
    const Rows in = job.in.group(channel);
    for (int probe = 0, count = 0; probe < job.count; probe += count) {
        count = lesser(Probing::run - (job.first + probe) % Probing::run, job.count - probe);
        const auto start = static_cast<int>(Probing::start(job.first + probe, job.spacing));
        std::array<Probing::Sums, Probing::run + 1> sums;
        for (int row = 0; row < layout.rows_in(channel); ++row) {
            for (std::ptrdiff_t line = 0; line < 3; ++line) draw_in(&in.at(row + 2, start) + line * vector_samples);
            for (int i = 0; i <= count; ++i) sums[i].add(&in.at(row, start + i * tile_samples));
        }
        for (int i = 0; i < count; ++i) {
            out[std::ptrdiff_t{job.out + probe + i} * layout.channels() + channel] = job.value(sums[i], sums[i + 1]);
        }
    }
}

constexpr int cleaned_width = cleaned_run + 2 * cleaning_reach;

/// Fills a coarse channel's `level` and `live`.
void sum_rows(const Cleaning& job, int channel) {
    const int width = job.width();
    alignas(64) std::array<std::int32_t, cleaned_width> sums{};
    alignas(64) std::array<std::int16_t, cleaned_width> blank{};
    alignas(64) std::array<std::int16_t, cleaned_width> spare{};
    const Rows in = job.in.group(channel);
    const Rows next = job.in.group(lesser(channel + 1, job.layout.channels() - 1));
    const int rows = job.layout.rows_in(channel);
    for (int row = 0; row < rows; ++row) {
        const std::int16_t* from = unwrapped(in, row, -cleaning_reach, width, spare.data());
        const std::int16_t* later =
            row + 2 < rows ? &in.at(row + 2, -cleaning_reach) : &next.at(row + 2 - rows, -cleaning_reach);
        for (int i = 0; i < width; i += lanes) {
            if (i % vector_samples == 0) draw_in(later + i);
            const auto counts = hn::LoadU(shorts, from + i);
            std::int32_t* to = &sums[i];
            hn::Store(hn::Add(hn::Load(ints, to), hn::PromoteLowerTo(ints, counts)), ints, to);
            to += lanes / 2;
            hn::Store(hn::Add(hn::Load(ints, to), hn::PromoteUpperTo(ints, counts)), ints, to);
            const auto is_blank = hn::VecFromMask(shorts, hn::Eq(counts, hn::Zero(shorts)));
            hn::Store(hn::Sub(hn::Load(shorts, &blank[i]), is_blank), shorts, &blank[i]);
        }
    }
    float* HWY_RESTRICT level = job.at(Cleaning::level, channel, job.first_tile());
    std::int16_t* HWY_RESTRICT live = job.at(Cleaning::live, channel, job.first_tile());
    const CoarseLayout layout = job.layout;
    for (int i = 0; i < width; ++i) {
        live[i] = static_cast<std::int16_t>(rows - blank[i]);
        level[i] = coarse_level(layout, static_cast<float>(sums[i]), live[i]);
    }
    for (int i = bounded(job.come, -cleaning_reach, width) + cleaning_reach; i < width; ++i) level[i] = live[i] = 0;
}

/// As cleaned() does, for samples [i, i + lanes of `tag`) of a row.
template <class Tag>
HWY_INLINE void clean_vector(Tag tag, const std::int16_t* in, const std::int16_t* offset, const std::int16_t* weight,
                             int dither, std::int16_t* out, int i) {
    const auto counts = hn::LoadU(tag, in + i);
    const auto fine = hn::SaturatedAdd(hn::LoadU(tag, offset + i), hn::Set(tag, static_cast<std::int16_t>(dither)));
    const auto left = hn::SaturatedSub(counts, hn::ShiftRight<offset_bits>(fine));
    const auto weighed = hn::MulFixedPoint15(left, hn::LoadU(tag, weight + i));
    const auto within = hn::Clamp(weighed, hn::Set(tag, -most_count), hn::Set(tag, most_count));
    hn::StoreU(hn::IfThenZeroElse(hn::Eq(counts, hn::Zero(tag)), within), tag, out + i);
}

void clean_row(const DelayLines& channels, const Rows& trigger, int row, int first, int samples, std::int16_t* out) {
    const int channel = row / channels.per;
    const int dither = offset_dither(row);
    for (int i = 0, count = 0; i < samples; i += count) {
        // The rows of a short search may wrap more than once here, where their weights are 0.
        const Rows counts = channels.from(first + i).row(row);
        const Rows tables = trigger.from(first + i);
        count = unbroken(tables, 0, unbroken(counts, 0, samples - i));
        const std::int16_t* in = &counts.at(0, 0);
        const std::int16_t* offset = &tables.at(2 * channel, 0);
        const std::int16_t* weight = offset + tables.stride;
        int j = 0;
        for (; j + lanes <= count; j += lanes) clean_vector(shorts, in, offset, weight, dither, out + i, j);
        for (; j < count; j += tile_samples)
            clean_vector(hn::Full128<std::int16_t>(), in, offset, weight, dither, out + i, j);
    }
}

HWY_FLATTEN void clean_stretch(const Cleaning& given) {
    thread_local hwy::AlignedVector<std::uint8_t> scratch;
    if (std::ssize(scratch) < given.scratch_bytes()) scratch.resize(given.scratch_bytes());
    Cleaning job = given;  // a copy, which no store can alias
    job.scratch = reinterpret_cast<std::byte*>(scratch.data());
    const int end = job.tiles() - job.first_tile();
    for (int channel = 0; channel < job.layout.channels(); ++channel) sum_rows(job, channel);
    for (int slice = 0; slice < job.layout.slices(); ++slice) {
        for (int tile = job.first_tile(); tile < end; ++tile) limit_narrow(job, slice, tile);
    }
    for (int tile = job.first_tile(); tile < end; ++tile) {
        for (int j = 0, count = job.model(tile).spectra; j < count; ++j) find_amplitudes(job, j, tile);
    }
    for (int slice = 0; slice < job.layout.slices(); ++slice) {
        for (int tile = job.first_tile(); tile < end; ++tile) project(job, slice, tile);
    }
    for (int tile = 0; tile < job.tiles(); ++tile) limit_broad(job, tile);
    for (int c = 0; c < job.layout.channels(); ++c) {
        const Rows group = job.tables.group(c);
        const Rows next = job.tables.group(c + 1);
        for (int i = 0; i < job.samples; i += tile_samples) {
            for (int table = 0; i % vector_samples == 0 && table < 2; ++table) {
                draw_in(&next.at(table, i));
                draw_in(&job.trigger.at(2 * c + 2 + table, i));
            }
            finish_tables(job, group, c, i / tile_samples);
        }
    }
}

/// Samples [first, end) of a row of the level. Every row is a miss in the cache, so one of the next is drawn in.
const std::int16_t* stored_row(const Cut& cut, const double* delay, int row, int first, int end) {
    thread_local std::vector<std::int16_t> spare;
    if (std::ssize(spare) < cut.bins) spare.resize(cut.bins);
    const int next = lesser(row + 4, cut.layout.rows - 1);
    const Rows coming = cut.in.from(cut.start(delay[next])).row(next);
    for (int i = 0; i < lesser(cut.bins, 128) + vector_samples; i += vector_samples) draw_in(&coming.at(0, 0) + i);
    return unwrapped(cut.in.from(first).row(row), 0, 0, end - first, spare.data());
}

/// Adds a coarse channel to the four planes of a row of the picture.
void cut_channel(const Cut& cut, const double* delay, const RowMaker& maker, int channel, float* planes) {
    const CoarseLayout& layout = cut.layout;
    const int projects = cut.projects;
    const int first_row = channel * layout.per;
    const int earliest = cut.earliest(delay[first_row]);
    const Rows tables = cut.tables.from(earliest).group(channel);
    const Rows slice = cut.tables.from(earliest).row(baseline_row(layout, layout.slice_of(channel)));
    const std::ptrdiff_t bins = cut.bins;
    for (int row = first_row; row < first_row + layout.rows_in(channel); ++row) {
        const int start = cut.start(delay[row]) - earliest;
        const int first = greater(start, 0);
        const int end = lesser(start + cut.bins, cut.valid - earliest);
        if (first >= end) continue;
        const std::int16_t* counts = maker ? maker(row, earliest + first, earliest + end)
                                           : stored_row(cut, delay, row, earliest + first, earliest + end);
        for (int i = first, count = 0; i < end; i += count, counts += count) {
            count = unbroken(tables, i, i + unbroken(slice, i, end));
            const std::int16_t* lasting = projects != 0 ? &tables.at(lasting_row, i) : counts;
            const std::int16_t* baselines = projects != 0 ? &slice.at(0, i) : counts;
            const std::int16_t* weights = cut.weighs ? &tables.at(weight_row, i) : counts;
            float* sums = planes + (i - start);
#pragma GCC ivdep
            for (int j = 0; j < count; ++j) {
                add_to_cut(counts[j], projects * lasting[j], projects * baselines[j], weights[j], sums[j],
                           sums[bins + j], sums[2 * bins + j], sums[3 * bins + j]);
            }
        }
    }
}

void cut_picture(const Cut& cut, const double* delay, const RowMaker& maker, CutSums* all) {
    thread_local std::vector<float> planes;
    const std::ptrdiff_t bins = cut.bins;
    CutSums* out = all + cut.out;
    for (int first = cut.first_channel; first < cut.end_channel; first += cut.per, out += bins) {
        const int end = lesser(first + cut.per, cut.end_channel);
        std::fill_n(out, bins, CutSums{});
        for (int start = first; start < end; start += cut.segment()) {
            planes.assign(4 * bins, 0);
            for (int channel = start; channel < lesser(start + cut.segment(), end); ++channel)
                cut_channel(cut, delay, maker, channel, planes.data());
            for (int i = 0; i < bins; ++i)
                out[i] += {planes[i], planes[bins + i], planes[2 * bins + i], planes[3 * bins + i]};
        }
    }
}

}  // namespace
}  // namespace hd::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hd::kernels::cpu {

HWY_EXPORT(halve_row);
HWY_EXPORT(probe_channel);
HWY_EXPORT(clean_stretch);
HWY_EXPORT(clean_row);
HWY_EXPORT(cut_picture);

void halve_row(const Rows& in, const Rows& out, int row, int samples) {
    HWY_DYNAMIC_DISPATCH(halve_row)(in, out, row, samples);
}
void probe_channel(const Probing& job, int channel, Probing::Value* out) {
    HWY_DYNAMIC_DISPATCH(probe_channel)(job, channel, out);
}
void clean_stretch(const Cleaning& job) { HWY_DYNAMIC_DISPATCH(clean_stretch)(job); }
void clean_row(const DelayLines& channels, const Rows& trigger, int row, int first, int count, std::int16_t* out) {
    HWY_DYNAMIC_DISPATCH(clean_row)(channels, trigger, row, first, count, out);
}
void cut_picture(const Cut& cut, const double* delay, const RowMaker& maker, CutSums* all) {
    HWY_DYNAMIC_DISPATCH(cut_picture)(cut, delay, maker, all);
}

}  // namespace hd::kernels::cpu
#endif
