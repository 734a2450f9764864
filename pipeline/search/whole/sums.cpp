#include "pipeline/search/whole/sums.hpp"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

namespace hd {
namespace {

void add_to(float* sums, std::span<const float> values) {
    std::transform(values.begin(), values.end(), sums, sums, std::plus());
}

}  // namespace

Decimator::Decimator(std::int64_t factor, std::int64_t terms)
    : factor_(factor), scale_(1 / std::sqrt(static_cast<float>(factor) * static_cast<float>(terms))) {}

void Decimator::apply(std::vector<float>& values) {
    if (factor_ == 1) {
        for (float& value : values) value *= scale_;
        return;
    }
    std::size_t count = 0;
    for (const float value : values) {
        sum_ += value;
        if (++taken_ < factor_) continue;
        values[count++] = scale_ * std::exchange(sum_, 0);
        taken_ = 0;
    }
    values.resize(count);
}

SeriesMaker::SeriesMaker(const Band& band, double dm, double tsamp, std::int64_t averaged)
    : decimator_(averaged, band.rows()) {
    for (const double delay : band.delay) {
        shifts_.push_back(std::llround(std::clamp<double>(dm * delay / tsamp, -endless, endless)));
        earliest_ = std::min(earliest_, shifts_.back());
        latest_ = std::max(latest_, shifts_.back());
    }
}

std::vector<float> SeriesMaker::add(const CleanedData::Piece& piece) {
    const auto samples = static_cast<std::int64_t>(piece.samples);
    if (given_ > lost()) sums_.erase(sums_.begin(), sums_.begin() + std::exchange(given_, 0));
    sums_.resize(given_ + samples + lost());
    for (std::size_t row = 0; row < shifts_.size(); ++row)
        add_to(&sums_[given_ + latest_ - shifts_[row]], piece.row(row));
    const std::int64_t partial = std::clamp<std::int64_t>(lost() - seen_, 0, samples);
    std::vector<float> series(sums_.begin() + given_ + partial, sums_.begin() + given_ + samples);
    given_ += samples;
    seen_ += samples;
    decimator_.apply(series);
    return series;
}

SpectraMaker::SpectraMaker(std::vector<int> rows, std::int64_t channels, std::int64_t samples)
    : rows_(std::move(rows)),
      channels_(channels),
      samples_(samples),
      decimators_(rows_.size() / channels, Decimator(samples, channels)) {}

std::span<const std::uint8_t> SpectraMaker::add(const CleanedData::Piece& piece) {
    const std::int64_t before = std::exchange(seen_, seen_ + static_cast<std::int64_t>(piece.samples));
    const std::size_t count = seen_ / samples_ - before / samples_, width = decimators_.size();
    spectra_.resize(count * width);
    // Channels are turned into spectra a cache line at a time.
    constexpr std::size_t line = 64;
    tbb::parallel_for(std::size_t{0}, width, line, [&](std::size_t first) {
        const std::size_t channels = std::min(line, width - first);
        std::vector<float> sums;
        std::vector<std::uint8_t> counts(channels * count);
        for (std::size_t c = 0; c < channels; ++c) {
            sums.assign(piece.samples, 0);
            for (const int row : std::span(rows_).subspan((first + c) * channels_, channels_)) {
                if (row >= 0) add_to(sums.data(), piece.row(row));
            }
            decimators_[first + c].apply(sums);
            std::ranges::transform(sums, counts.data() + c * count, [](float sum) {
                return static_cast<std::uint8_t>(kernels::bounded(level + 0.5F + deviation * sum, 0.0F, 255.0F));
            });
        }
        const std::uint8_t* const in = counts.data();
        const std::size_t samples = count;
        for (std::size_t t = 0; t < samples; ++t) {
            std::uint8_t* const out = &spectra_[t * width + first];
            for (std::size_t c = 0; c < channels; ++c) out[c] = in[c * samples + t];
        }
    });
    return spectra_;
}

}  // namespace hd
