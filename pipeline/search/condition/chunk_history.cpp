#include "pipeline/search/condition/chunk_history.hpp"

#include <algorithm>
#include <array>

#include "kernels/cpu/loops.hpp"

namespace hd {

using kernels::cpu::column_channels;

ChunkHistory::ChunkHistory(const Plan& plan, std::int64_t samples, Arena& arena)
    : plan_(plan),
      slots_(samples / plan.chunk + 3),
      levels_(arena.take<float>(slots_ * plan.channels)),
      scales_(arena.take<float>(slots_ * plan.channels)),
      missing_(arena.take<std::uint8_t>(slots_ * plan.chunk)),
      blanks_(levels_ != nullptr ? slots_ : 0) {}

void ChunkHistory::start(std::int64_t first, std::span<const float> bandpass) {
    first_ = first;
    end_ = first / plan_.chunk * plan_.chunk;
    std::ranges::copy(bandpass, levels_ + slot_of(end_ / plan_.chunk - 1) * plan_.channels);
}

void ChunkHistory::download_later(kernels::Backend& backend, const kernels::ChunkTables& tables, int chunks) {
    const std::size_t channels = plan_.channels;
    for (int k = 0; k < chunks; ++k) {
        const std::size_t at = slot_of(end_ / plan_.chunk + k) * channels;
        backend.download_later(levels_ + at, tables.level + k * channels, channels * sizeof(float));
        backend.download_later(scales_ + at, tables.scale + k * channels, channels * sizeof(float));
    }
}

void ChunkHistory::add(std::span<const std::uint8_t> states, const kernels::Blank* blanks,
                       std::span<const std::uint8_t> missing) {
    const std::int64_t slot = slot_of(end_ / plan_.chunk);
    std::ranges::copy(missing, missing_ + slot * plan_.chunk);
    blanks_[slot].clear();
    for (int c = 0; blanks != nullptr && c < plan_.channels; ++c) {
        if (states[c] == kernels::ChunkTables::in_part) blanks_[slot].emplace_back(c, blanks[c]);
    }
    end_ += std::ssize(missing);
}

void ChunkHistory::restore(const Source& source, std::int64_t first, std::int64_t end, int first_channel,
                           std::int16_t* out, std::ptrdiff_t stride) const {
    const int chunk = plan_.chunk;
    const int channels = std::min(column_channels, plan_.channels - first_channel);
    const std::int64_t origin = first / chunk * chunk;
    const auto place = [&](std::int64_t sample) { return plan_.packing.bytes(sample - origin, channels); };
    thread_local std::vector<std::uint8_t> bytes;
    bytes.resize(std::max<std::size_t>(bytes.size(), place(end) + column_channels));  // kernels read past the end
    if (const std::int64_t from = std::max(first, first_), to = std::min(end, end_); from < to)
        source.read_channels(from, to - from, first_channel, channels,
                             reinterpret_cast<std::byte*>(&bytes[place(from)]));

    std::array<float, column_channels> scale{};
    std::array<float, column_channels> base{};
    std::array<float, column_channels> slope{};
    std::array<kernels::Blank, column_channels> blank{};
    const kernels::ChunkTables tables{
        .blank = blank.data(), .scale = scale.data(), .base = base.data(), .slope = slope.data()};
    for (std::int64_t start = origin; start < end; start += chunk) {
        const std::int64_t slot = slot_of(start / chunk);
        const std::int64_t at = slot * plan_.channels + first_channel;
        const float* before = levels_ + slot_of(slot - 1) * plan_.channels + first_channel;
        for (int c = 0; c < channels; ++c)
            tables.set_scaling(c, scales_[at + c], before[c], levels_[at + c], static_cast<float>(chunk));
        const auto channel_of = [](const auto& one) { return one.first / column_channels; };
        const auto own = std::ranges::equal_range(blanks_[slot], first_channel / column_channels, {}, channel_of);
        for (const auto& [c, one] : own) blank.at(c - first_channel) = one;

        const kernels::Spectra spectra{.data = &bytes[place(start)],
                                       .packing = plan_.packing,
                                       .channels = channels,
                                       .samples = static_cast<int>(std::clamp<std::int64_t>(end_ - start, 0, chunk)),
                                       .chunk = chunk,
                                       .missing = missing_ + slot * chunk};
        const std::int64_t from = std::max(first, start);
        kernels::cpu::normalise_column(
            spectra, tables, &plan_.band.row_of[first_channel], static_cast<int>(from - start),
            static_cast<int>(std::min(end, start + chunk) - from), out + (from - first), stride);
        if (!own.empty()) blank.fill({});
    }
}

}  // namespace hd
