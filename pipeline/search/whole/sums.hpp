#pragma once

// What is made of cleaned data, a piece at a time. Sums are scaled so that unmasked noise keeps a deviation of 1.

#include <cstdint>
#include <span>
#include <vector>

#include "pipeline/search/whole/cleaned_data.hpp"

namespace hd {

/// Adds up every `factor` values of a stream, and scales each sum.
class Decimator {
public:
    /// Each value is itself the sum of `terms`.
    Decimator(std::int64_t factor, std::int64_t terms);

    /// Replaces the next values by the sums that they complete.
    void apply(std::vector<float>& values);

private:
    std::int64_t factor_, taken_ = 0;
    float scale_, sum_ = 0;
};

/// The sum of the rows along one sweep, at the times of the highest channel.
class SeriesMaker {
public:
    /// `dm` is what is left in the data.
    SeriesMaker(const Band& band, double dm, double tsamp, std::int64_t averaged);

    /// Samples of the data that lack part of their sweep, and so are not in the series: in all, and at the start.
    [[nodiscard]] std::int64_t lost() const { return latest_ - earliest_; }
    [[nodiscard]] std::int64_t lost_at_start() const { return -earliest_; }

    /// Returns the samples that `piece` completes.
    std::vector<float> add(const CleanedData::Piece& piece);

private:
    std::vector<std::int64_t> shifts_;  ///< [row]
    std::int64_t earliest_ = 0, latest_ = 0;
    std::vector<float> sums_;
    std::int64_t given_ = 0;  ///< of sums_
    std::int64_t seen_ = 0;
    Decimator decimator_;
};

/// Spectra of 8 bits, the highest frequency first.
class SpectraMaker {
public:
    /// The mean and the deviation of the noise, in counts. Pulses have most of the room.
    static constexpr float level = 64, deviation = 10;

    /// `rows` has each channel's row, or -1, from the highest frequency down. `channels` of them make one.
    SpectraMaker(std::vector<int> rows, std::int64_t channels, std::int64_t samples);

    /// Returns the spectra that `piece` completes.
    std::span<const std::uint8_t> add(const CleanedData::Piece& piece);

private:
    std::vector<int> rows_;
    std::int64_t channels_, samples_, seen_ = 0;
    std::vector<Decimator> decimators_;  ///< [channel of the output]
    std::vector<std::uint8_t> spectra_;
};

}  // namespace hd
