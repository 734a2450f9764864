#include "pipeline/search/condition/conditioner.hpp"

#include <algorithm>

#include "pipeline/base/time/stopwatch.hpp"

namespace hd {

using kernels::ChunkTables;
using kernels::Tracker;

Conditioner::Conditioner(const Plan& plan, const Sizes& sizes, int threads, Arena& arena)
    : plan_(plan),
      backend_(arena.backend()),
      block_(sizes.block),
      least_block_(sizes.least_block),
      reader_(plan, sizes, threads, arena) {
    const std::int64_t channels = plan.channels;
    const std::int64_t values = std::max(sizes.piece / plan.chunk, first_chunks) * channels;
    for (float** table : {&tables_.mean, &tables_.variance, &tables_.scale, &tables_.base, &tables_.slope,
                          &tables_.level, &tables_.unrest}) {
        *table = arena.take<float>(values);
    }
    tables_.blank = arena.take<kernels::Blank>(values);
    tables_.state = arena.take<std::uint8_t>(values);
    tracker_ = {plan.channels, static_cast<float>(plan.chunk), arena.take<float>(Tracker::history * channels),
                arena.take<float>(Tracker::history * channels),
                arena.take<float>(kernels::Running::members * channels)};
    slow_.levels = plan.top() + 1 - plan.fast_levels();
    slow_.channels = plan.channels;
    slow_.chunk = plan.chunk;
    slow_.states = arena.take<kernels::SlowLevels::State>(slow_.levels * channels);
    slow_.row_of = arena.copy(plan.band.row_of);
}

kernels::Spectra Conditioner::read(std::int64_t first, std::int64_t end) {
    const Stopwatch stopwatch(reading_s_);
    return reader_.next(first, std::min(end, stretch_->end));
}

void Conditioner::track(int chunks) {
    backend_->track(tracker_, tables_, chunks, slot_);
    slot_ = (slot_ + chunks) % Tracker::history;
}

void Conditioner::start(Stretch& stretch, std::span<const MaskedRegion> mask, ChunkHistory* history) {
    stretch_ = &stretch;
    history_ = history;
    user_mask_ = mask;
    user_active_.clear();
    recorder_.emplace(plan_.channels, plan_.chunk, stretch.first);
    position_ = stretch.first / plan_.chunk * plan_.chunk;
    slot_ = 0;
    reading_s_ = 0;

    const std::int64_t wanted = position_ + std::int64_t{first_chunks} * plan_.chunk;
    stretch.await(wanted);
    reader_.start(stretch, std::min(stretch.end, wanted));
    int chunks = 0;
    while (position_ + std::int64_t{chunks} * plan_.chunk < std::min(stretch.end, wanted)) {
        const kernels::Spectra spectra = read(position_ + std::int64_t{chunks} * plan_.chunk, wanted);
        ChunkTables rest = tables_;
        const std::ptrdiff_t done = std::ptrdiff_t{chunks} * plan_.channels;
        rest.mean += done, rest.variance += done, rest.blank += done;
        backend_->measure_chunks(spectra, rest);
        backend_->wait();
        chunks += spectra.chunks();
    }
    // These chunks stand in for the time before them: first they fill the history, which then guards the learning.
    for (int filled = 0; filled < Tracker::history; filled += chunks) track(chunks);
    const std::size_t channels = plan_.channels;
    backend_->fill(tracker_.running, 0, kernels::Running::members * channels * sizeof(float));
    track(chunks);
    backend_->fill(slow_.states, 0, slow_.levels * channels * sizeof(kernels::SlowLevels::State));
    slow_.first_chunks = static_cast<float>(chunks);

    std::vector<float> running(kernels::Running::members * channels);
    backend_->download(running.data(), tracker_.running, running.size() * sizeof(float));
    Tracker copy = tracker_;
    copy.running = running.data();
    bandpass_.clear();
    for (int c = 0; c < plan_.channels; ++c) bandpass_.push_back(kernels::Running::of(copy, c).level());
    if (history_ != nullptr) history_->start(stretch.first, bandpass_);
}

/// A region that touches a chunk masks all of it.
void Conditioner::apply_user_mask(int chunks) {
    const std::int64_t end = position_ + std::int64_t{chunks} * plan_.chunk;
    for (; !user_mask_.empty() && user_mask_.front().first_sample < end; user_mask_ = user_mask_.subspan(1)) {
        user_active_.push_back(user_mask_.front());
    }
    std::erase_if(user_active_, [&](const MaskedRegion& region) { return region.end_sample <= position_; });
    states_.assign(static_cast<std::size_t>(chunks) * plan_.channels, ChunkTables::whole);
    if (user_active_.empty()) return backend_->fill(tables_.state, ChunkTables::whole, states_.size());
    for (const MaskedRegion& region : user_active_) {
        const std::int64_t last = (std::min(region.end_sample, end) - 1 - position_) / plan_.chunk;
        for (std::int64_t k = std::max<std::int64_t>(region.first_sample - position_, 0) / plan_.chunk; k <= last;
             ++k) {
            std::fill_n(&states_[k * plan_.channels + region.first_channel], region.end_channel - region.first_channel,
                        ChunkTables::masked);
        }
    }
    backend_->upload(tables_.state, states_.data(), states_.size());
}

void Conditioner::build_slow_levels(const Pyramid& pyramid, int chunks, bool last) {
    if (slow_.levels == 0) return;
    const std::int64_t number = position_ / plan_.chunk;
    slow_.phase = static_cast<int>(number % (std::int64_t{1} << (slow_.levels - 1)));
    for (int i = 0; i < slow_.levels; ++i)
        slow_.out.at(i) = pyramid[plan_.fast_levels() + i].channels.from(number >> i);
    backend_->build_slow_levels(slow_, tables_, chunks, last);
}

void Conditioner::record_chunks(const kernels::Spectra& spectra, std::vector<MaskedRegion>& regions) {
    std::vector<std::uint8_t> missing(spectra.samples);
    std::vector<kernels::Blank> blanks;
    if (history_ != nullptr) history_->download_later(*backend_, tables_, spectra.chunks());
    backend_->download_later(states_.data(), tables_.state, states_.size());
    backend_->download(missing.data(), spectra.missing, missing.size());
    if (std::ranges::find(states_, ChunkTables::in_part) != states_.end()) {
        blanks.resize(states_.size());
        backend_->download(blanks.data(), tables_.blank, blanks.size() * sizeof(kernels::Blank));
    }
    for (int k = 0; k < spectra.chunks(); ++k) {
        const std::size_t at = static_cast<std::size_t>(k) * plan_.channels;
        const int start = k * plan_.chunk;
        const auto states = std::span(states_).subspan(at, plan_.channels);
        const kernels::Blank* blank = blanks.empty() ? nullptr : &blanks[at];
        const auto absent = std::span(missing).subspan(start, std::min(plan_.chunk, spectra.samples - start));
        recorder_->add(position_ + start, states, blank, absent, regions);
        if (history_ != nullptr) history_->add(states, blank, absent);
    }
}

bool Conditioner::next(const Pyramid& pyramid, Records& records) {
    const std::int64_t waiting = stretch_->source->available() / plan_.chunk * plan_.chunk;
    const std::int64_t goal = std::clamp(waiting, position_ + least_block_, position_ + block_);
    stretch_->await(goal);
    while (position_ < std::min(goal, stretch_->end)) {
        const kernels::Spectra spectra = read(position_, goal);
        apply_user_mask(spectra.chunks());
        backend_->measure_chunks(spectra, tables_);
        track(spectra.chunks());
        backend_->judge(tables_, plan_.channels, spectra.chunks(), plan_.settings.clean);
        backend_->normalise(spectra, tables_, slow_.row_of, pyramid[0].channels.from(position_));
        build_slow_levels(pyramid, spectra.chunks(), false);
        record_chunks(spectra, records.masks);
        position_ += std::int64_t{spectra.chunks()} * plan_.chunk;
    }
    records.end_sample = std::min(position_, stretch_->end);
    stretch_->source->release(records.end_sample);
    records.open_masks = recorder_->open();
    if (position_ < stretch_->end) return true;

    build_slow_levels(pyramid, 0, true);
    backend_->wait();
    records.masks.insert(records.masks.end(), records.open_masks.begin(), records.open_masks.end());
    records.open_masks.clear();
    return false;
}

}  // namespace hd
