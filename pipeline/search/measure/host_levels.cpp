#include "pipeline/search/measure/host_levels.hpp"

#include <algorithm>

#include "kernels/cpu/loops.hpp"
#include "pipeline/base/aligned.hpp"

namespace hd {
namespace {

using kernels::round_up;
using kernels::vector_samples;
using kernels::cpu::column_channels;

/// Samples that are fetched at a time, unless one from each row are more.
constexpr std::int64_t most_fetched = 1 << 20;

/// Makes the rows of one picture, a column of channels at a time.
class RemadeRows {
public:
    RemadeRows(const Plan& plan, const ChunkHistory& chunks, const Source& source, const kernels::Cut& cut, int level)
        : band_(plan.band), chunks_(chunks), source_(source), cut_(cut), level_(level) {}

    /// As kernels::cpu::RowMaker.
    const std::int16_t* operator()(int row, int first, int end) {
        const int channel = band_.channel[row];
        if (channel / column_channels != column_) restore(channel / column_channels);
        const std::int64_t start = finest(first) / vector_samples * vector_samples;
        const auto capacity = static_cast<int>(stride_);
        kernels::Rows from{&counts[channel % column_channels * stride_ + (start - first_)], 0, capacity, 0};
        for (int level = 1; level <= level_; ++level) {
            const kernels::Rows to{&counts[(column_channels + level % 2) * stride_], 0, capacity, 0};
            kernels::cpu::halve_row(from, to, 0, static_cast<int>((finest(end) - start) >> level));
            from = to;
        }
        return from.data + ((finest(first) - start) >> level_);
    }

private:
    /// The sample of level 0 at which one of the cut begins.
    [[nodiscard]] std::int64_t finest(int sample) const { return (cut_.in.sample + sample) << level_; }

    void restore(int column) {
        column_ = column;
        int first = cut_.valid;
        int end = 0;
        const auto rows = std::span(band_.row_of).subspan(std::size_t{1} * column * column_channels);
        for (const int row : rows.first(std::min<std::size_t>(rows.size(), column_channels))) {
            const int coarse = row / band_.per_coarse;
            if (row < 0 || coarse < cut_.first_channel || coarse >= cut_.end_channel) continue;
            const int start = cut_.start(band_.delay[row]);
            first = std::min(first, std::max(start, cut_.earliest(band_.delay[band_.coarse[coarse].first])));
            end = std::max(end, std::min(start + cut_.bins, cut_.valid));
        }
        first_ = finest(first) / vector_samples * vector_samples;
        const auto length = round_up<std::int64_t>(finest(end) - first_, kernels::strip_samples);
        stride_ =
            kernels::DelayLines::stride_for(static_cast<int>(round_up<std::int64_t>(length + 1, 4L * vector_samples)));
        counts.resize(std::max<std::size_t>(counts.size(), (column_channels + 2) * stride_));
        chunks_.restore(source_, first_, first_ + length, column * column_channels, counts.data(), stride_);
    }

    /// A row for each channel of the column, and two for halving.
    static inline thread_local Aligned<std::int16_t> counts;

    const Band& band_;
    const ChunkHistory& chunks_;
    const Source& source_;
    const kernels::Cut& cut_;
    int level_;
    int column_ = -1;
    std::int64_t first_ = 0, stride_ = 0;
};

/// Puts what was fetched into the host's lines.
void store(const kernels::RowFetch& job, std::span<const std::int16_t> fetched, const kernels::DelayLines& to) {
    const std::int16_t* from = &fetched[job.out];
    for (int first = 0; first < job.rows; first += to.per) {
        const kernels::Rows group = to.group(first / to.per);
        const int before = std::min(job.samples, group.capacity - group.origin);
        for (int r = 0; r < std::min(to.per, job.rows - first); ++r, from += job.samples) {
            std::copy_n(from, before, group.row(r) + group.origin);
            std::copy(from + before, from + job.samples, group.row(r));
        }
    }
}

}  // namespace

HostLevels::HostLevels(const Plan& plan, const Lengths& lengths, bool reserves) : plan_(plan) {
    lay_out(lengths);
    if (!reserves || levels_.empty()) return;
    arena_ = Arena(*host_, arena_.used());
    lay_out(lengths);
    // The first samples would touch every page of these, in mid-search.
    for (const PyramidLevel& level : levels_) {
        level.channels.clear(*host_);
        level.tables.clear(*host_);
    }
}

void HostLevels::lay_out(const Lengths& lengths) {
    levels_.clear();
    for (int level = 0; level < lengths.host_levels(); ++level) {
        const std::vector<std::int64_t> kept =
            plan_.uses(level) ? lengths.measured(level) : std::vector<std::int64_t>();
        levels_.emplace_back(arena_, plan_.band.layout(),
                             lengths.is_remade(level) ? std::span<const std::int64_t>() : kept, kept);
    }
    if (!levels_.empty()) chunks_.emplace(plan_, lengths.remade(), arena_);
}

void HostLevels::start(std::int64_t first_sample) {
    copied_.clear();
    for (int level = 0; has(level); ++level)
        copied_.push_back({first_sample >> level, first_sample >> level, first_sample >> level});
}

void HostLevels::copy(kernels::Backend& backend, const Pyramid& pyramid, std::int64_t end, bool last,
                      std::span<const Cleaner::Reach> reached) {
    std::vector<kernels::RowFetch> jobs;
    std::vector<kernels::DelayLines> places;
    const auto fetch = [&] {
        if (jobs.empty()) return;
        const std::span<const std::int16_t> fetched = backend.fetch(jobs);
        for (std::size_t i = 0; i < jobs.size(); ++i) store(jobs[i], fetched, places[i]);
        jobs.clear();
        places.clear();
    };
    const auto add = [&](const DelayLineBuffer& from, const DelayLineBuffer& to, std::int64_t& done,
                         std::int64_t until) {
        while (to.rows() > 0 && done < until) {
            const auto samples = static_cast<int>(std::clamp<std::int64_t>(most_fetched / to.rows(), 1, until - done));
            jobs.push_back({from.from(done), to.rows(), samples, jobs.empty() ? 0 : jobs.back().end()});
            places.push_back(to.from(done));
            done += samples;
            if (jobs.back().end() >= most_fetched) fetch();
        }
    };
    for (int level = 0; has(level); ++level) {
        const std::int64_t come = last ? kernels::divide_up(end, std::int64_t{1} << level) : end >> level;
        add(pyramid[level].channels, levels_[level].channels, copied_[level].channels, come);
        Copied& copied = copied_[level];
        const Cleaner::Reach reach = reached[level];
        add(pyramid[level].tables, levels_[level].tables, copied.tables, reach.ready);
        if (plan_.scale_of(level) == 0 || copied.previews >= reach.come) continue;
        copied.previews = copied.tables;
        add(pyramid[level].tables, levels_[level].tables, copied.previews, reach.come);
    }
    fetch();
}

void HostLevels::cut(const kernels::Cut& cut, int level, const Source& source, kernels::CutSums* all) const {
    kernels::cpu::RowMaker maker;
    if (chunks_ && levels_[level].channels.rows() == 0) maker = RemadeRows(plan_, *chunks_, source, cut, level);
    kernels::cpu::cut_picture(cut, plan_.band.delay.data(), maker, all);
}

}  // namespace hd
