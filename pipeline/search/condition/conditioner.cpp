#include "pipeline/search/condition/conditioner.hpp"

#include <algorithm>
#include <cmath>

#include "pipeline/base/statistics.hpp"
#include "pipeline/base/time/stopwatch.hpp"

namespace hd {
namespace {

using kernels::Tracker;

/// The baseline's time constant in chunks. It takes half a per cent from a pulse that is one chunk wide.
constexpr float baseline_chunks = 64;

}  // namespace

Conditioner::Conditioner(const Plan& plan, const Sizes& sizes, int threads, Arena& arena)
    : plan_(plan),
      backend_(arena.backend()),
      piece_(sizes.piece),
      reader_(plan, sizes, threads, arena),
      row_of_(arena.copy(plan.band.row_of)),
      nothing_(std::make_shared<RowMask>(plan.band, std::span<const std::uint8_t>())) {
    const std::int64_t chunks = std::max(piece_ / plan.chunk, first_window);
    for (float** table : {&tables_.mean, &tables_.variance, &tables_.scale, &tables_.base, &tables_.slope,
                          &tables_.level, &tables_.ratio, &tables_.unrest}) {
        *table = arena.take<float>(chunks * plan.channels);
    }
    tables_.valid = arena.take<std::uint8_t>(chunks * plan.channels);
    means_ = arena.take<kernels::SliceMeans>(chunks * kernels::level_slices);
    const auto per_channel = [&](std::int64_t count) { return arena.take<float>(count * plan.channels); };
    tracker_ = {plan.channels,
                static_cast<float>(plan.chunk),
                1 / baseline_chunks,
                per_channel(Tracker::history),
                per_channel(Tracker::history),
                per_channel(1),
                per_channel(1),
                per_channel(1),
                per_channel(1)};
}

kernels::Spectra Conditioner::read() {
    const Stopwatch stopwatch(reading_s_);
    return reader_.next();
}

void Conditioner::track(int chunks) {
    backend_->track(tracker_, tables_, chunks, slot_);
    slot_ = (slot_ + chunks) % Tracker::history;
}

void Conditioner::start(Stretch& stretch, std::span<const MaskedRegion> mask) {
    stretch_ = &stretch;
    user_mask_ = mask;
    user_active_.clear();
    last_valid_.clear();
    position_ = slot_ = 0;
    reading_s_ = 0;
    const std::int64_t wanted = std::int64_t{plan_.settings.one_pass ? hasty_window : first_window} * plan_.chunk;
    stretch.await(kernels::round_up<std::int64_t>(wanted, piece_));
    const std::int64_t window = std::min(stretch.samples, wanted);
    reader_.start(stretch, window);
    int chunks = 0;
    for (std::int64_t done = 0; done < window; done += piece_) {
        kernels::Spectra spectra = read();
        spectra.samples = static_cast<int>(std::min<std::int64_t>(spectra.samples, window - done));
        kernels::ChunkTables rest = tables_;
        rest.mean += static_cast<std::ptrdiff_t>(chunks) * plan_.channels;
        rest.variance += static_cast<std::ptrdiff_t>(chunks) * plan_.channels;
        backend_->measure_chunks(spectra, rest);
        backend_->wait();
        chunks += spectra.chunks();
    }
    // The window stands in for the time before it: first it fills the history, which then guards the learning.
    for (int filled = 0; filled < Tracker::history; filled += chunks) track(chunks);
    for (float* table : {tracker_.mean, tracker_.variance, tracker_.unrest, tracker_.count}) {
        backend_->fill(table, 0, plan_.channels * sizeof(float));
    }
    track(chunks);
    bandpass_.resize(plan_.channels);
    std::vector<float> counts(plan_.channels);
    backend_->download(bandpass_.data(), tracker_.mean, plan_.channels * sizeof(float));
    backend_->download(counts.data(), tracker_.count, plan_.channels * sizeof(float));
    std::ranges::transform(bandpass_, counts, bandpass_.begin(),
                           [](float level, float count) { return count > 0 ? level : NAN; });
}

/// Sets the table of valid channels. A region that touches a chunk masks all of it.
void Conditioner::apply_user_mask(int chunks) {
    const std::int64_t first = stretch_->first + position_;
    const std::int64_t end = first + std::int64_t{chunks} * plan_.chunk;
    for (; !user_mask_.empty() && user_mask_.front().first_sample < end; user_mask_ = user_mask_.subspan(1)) {
        user_active_.push_back(user_mask_.front());
    }
    std::erase_if(user_active_, [&](const MaskedRegion& region) { return region.end_sample <= first; });
    valid_.assign(static_cast<std::size_t>(chunks) * plan_.channels, 1);
    if (user_active_.empty()) return backend_->fill(tables_.valid, 1, valid_.size());
    for (const MaskedRegion& region : user_active_) {
        const std::int64_t last = (std::min(region.end_sample, end) - 1 - first) / plan_.chunk;
        for (std::int64_t k = std::max<std::int64_t>(region.first_sample - first, 0) / plan_.chunk; k <= last; ++k) {
            std::fill_n(&valid_[k * plan_.channels + region.first_channel], region.end_channel - region.first_channel,
                        0);
        }
    }
    backend_->upload(tables_.valid, valid_.data(), valid_.size());
}

void Conditioner::describe(const kernels::Spectra& spectra, Masks& masks) {
    std::vector<kernels::SliceMeans> means(static_cast<std::size_t>(spectra.chunks()) * kernels::level_slices);
    std::vector<std::uint8_t> missing(spectra.samples);
    backend_->download(valid_.data(), tables_.valid, valid_.size());
    backend_->download(means.data(), means_, means.size() * sizeof(kernels::SliceMeans));
    backend_->download(missing.data(), spectra.missing, missing.size());
    for (std::size_t k = 0; k < static_cast<std::size_t>(spectra.chunks()); ++k) {
        const auto valid = std::span(valid_).subspan(k * plan_.channels, plan_.channels);
        if (!std::ranges::equal(valid, last_valid_)) {
            last_valid_.assign(valid.begin(), valid.end());
            last_mask_ = std::make_shared<RowMask>(plan_.band, valid);
        }
        const auto across_band = [&](float kernels::SliceMeans::* member) {
            std::array<float, kernels::level_slices> values{};
            std::size_t count = 0;
            for (const auto& slice : std::span(means).subspan(k * values.size(), values.size())) {
                if (std::isfinite(slice.*member)) values[count++] = slice.*member;
            }
            return median({values.data(), count});
        };
        masks.chunks.push_back({last_mask_, across_band(&kernels::SliceMeans::level),
                                last_mask_->total > 0 ? across_band(&kernels::SliceMeans::ratio) : 1});
    }
    missing.resize(static_cast<std::size_t>(spectra.chunks()) * plan_.chunk, 1);
    const std::string_view flags(reinterpret_cast<const char*>(missing.data()), missing.size());
    for (std::size_t first = flags.find('\1'); first != std::string_view::npos;) {
        const std::size_t end = std::min(flags.find('\0', first), flags.size());
        masks.holes.push_back({position_ + static_cast<std::int64_t>(first), position_ + static_cast<std::int64_t>(end),
                               0, plan_.band.group_count()});
        first = flags.find('\1', end);
    }
}

Masks Conditioner::next(const Ring& out, const kernels::RowSums& groups, std::int64_t padding) {
    Masks masks;
    masks.first = position_;
    if (position_ < stretch_->samples) {
        const kernels::Spectra spectra = read();
        apply_user_mask(spectra.chunks());
        backend_->measure_chunks(spectra, tables_);
        track(spectra.chunks());
        backend_->judge(tables_, plan_.channels, spectra.chunks(), plan_.settings.clean, means_);
        backend_->normalise(spectra, tables_, row_of_, out.from(position_), groups);
        describe(spectra, masks);
    } else {
        masks.chunks.assign(padding / plan_.chunk, {nothing_});
        out.zero(*backend_, position_, position_ + std::ssize(masks.chunks) * plan_.chunk);
        backend_->sum_rows(out.from(position_), groups.rows, groups.per, groups.gain, groups.out,
                           static_cast<int>(masks.chunks.size()) * plan_.chunk);
    }
    masks.end = position_ += std::ssize(masks.chunks) * plan_.chunk;
    return masks;
}

}  // namespace hd
