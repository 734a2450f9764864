#include "pipeline/results/export/images.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <span>

#include "kernels/images.hpp"
#include "pipeline/input/files/checks.hpp"
#include "pipeline/results/export/spectra.hpp"

namespace hd {
namespace {

using kernels::image_size;

/// Delays are exact in bins of up to this many spectra, and in wider ones rounded to this part of a bin.
constexpr std::int64_t steps_per_bin = 32;
/// A piece's steps. A power of two would make the rows of its sums evict each other from the cache.
constexpr std::int64_t piece_steps = 4000;
constexpr std::int64_t piece_bytes = 32 << 20;
constexpr std::int64_t max_window = std::int64_t{1} << 29;

std::int64_t bin_of(const HeimdallRow& row) { return std::int64_t{1} << std::max(row.filter - 1, 0); }

std::int64_t spectra_per_read(const Source& source) {
    return std::max<std::int64_t>(piece_bytes / source.packing().bytes(8, source.header().channels()), 1) * 8;
}

/// Each channel's mean over `count` spectra around `centre`; 0 if it has no finite value.
std::vector<float> mean_levels(const Source& source, std::int64_t centre, std::int64_t count) {
    const Header& header = source.header();
    const std::int64_t first = std::max<std::int64_t>(std::min(centre - count / 2, header.samples - count), 0) / 8 * 8;
    const std::int64_t end = std::min(first + count, header.samples);
    std::vector<double> sums(header.channels());
    std::vector<double> counts(header.channels());
    SpectraBuffer buffer;
    const std::int64_t block = spectra_per_read(source);
    for (std::int64_t at = first; at < end; at += block) {
        const kernels::Spectra spectra = buffer.read(source, at, static_cast<int>(std::min(block, end - at)));
        for (int t = 0; t < spectra.samples; ++t) {
            for (int c = 0; c < spectra.channels; ++c) {
                const float value = kernels::intensity(spectra, t, c);
                if (!std::isfinite(value)) continue;
                sums[c] += value;
                ++counts[c];
            }
        }
    }
    std::vector<float> levels(sums.size());
    std::ranges::transform(sums, counts, levels.begin(), [](double sum, double n) { return sum / std::max(n, 1.0); });
    return levels;
}

/// kernels::ImageWindow::places, for images whose first bin begins at step `start`.
std::vector<int> places_of(const Header& header, double dm, double step_s, int start) {
    const double top = std::ranges::max(header.freq_mhz);
    std::vector<double> delays(header.freq_mhz);
    for (double& delay : delays) delay = dm * delay_per_dm(delay, top) / step_s;
    std::vector<int> places((image_size + 1) * delays.size());
    auto out = places.begin();
    for (int trial = 0; trial <= image_size; ++trial) {
        const double share = trial < image_size ? 2.0 * trial / (image_size - 1) : 1;
        const double middle = start + 0.5;
        out = std::ranges::transform(delays, out, [&](double delay) {
                  return static_cast<int>(middle + share * delay);
              }).out;
    }
    return places;
}

/// Reads the part of a window that the observation has, a piece at a time.
class PieceReader {
public:
    PieceReader(const Source& source, std::int64_t first, const kernels::ImageWindow& window)
        : source_(source),
          first_(first),
          step_(window.step),
          at_(std::max<std::int64_t>(first, 0)),
          end_(std::min(first + window.length * step_, source.header().samples)),
          // Its sums, too, must be of a bounded size.
          size_(std::min(std::clamp<std::int64_t>(piece_bytes / window.channels, 64, piece_steps) * step_,
                         spectra_per_read(source))) {}

    std::optional<kernels::ImagePiece> operator()() {
        if (at_ >= end_) return {};
        const std::int64_t count = std::min(size_, end_ - at_);
        const auto skip = static_cast<int>(at_ % 8);
        const std::int64_t lead = (at_ - first_) % step_;
        const kernels::ImagePiece piece{.spectra = buffer_.read(source_, at_ - skip, static_cast<int>(skip + count)),
                                        .skip = skip,
                                        .origin = static_cast<int>(skip - lead),
                                        .first = static_cast<int>((at_ - first_) / step_),
                                        .steps = static_cast<int>((lead + count + step_ - 1) / step_)};
        at_ += count;
        return piece;
    }

private:
    const Source& source_;
    std::int64_t first_, step_, at_, end_, size_;
    SpectraBuffer buffer_;
};

/// The mean of the middle two of an even number.
float median(std::vector<float> values) {
    const auto middle = values.begin() + std::ssize(values) / 2;
    std::ranges::nth_element(values, middle);
    return values.size() % 2 == 1 ? *middle : (*middle + *std::max_element(values.begin(), middle)) / 2;
}

void normalise(std::vector<float>& image) {
    const float middle = median(image);
    double sum = 0;
    double squares = 0;
    for (float& value : image) {
        value -= middle;
        sum += value;
        squares += static_cast<double>(value) * value;
    }
    const auto count = static_cast<double>(image.size());
    const double variance = squares / count - (sum / count) * (sum / count);
    if (variance <= 0) return;
    const double scale = 1 / std::sqrt(variance);
    for (float& value : image) value = static_cast<float>(value * scale);
}

/// From [channel][time] to [time][256], as scikit-image resizes with anti-aliasing: a Gaussian blur and linear
/// interpolation, with zeros beyond the band, and no result outside the range of the input.
std::vector<float> resize_band(std::span<const float> spectrum, const std::vector<int>& order) {
    const auto channels = static_cast<int>(order.size());
    const double ratio = static_cast<double>(channels) / image_size;
    const double sigma = std::max((ratio - 1) / 2, 0.0);
    const auto radius = static_cast<int>(std::lround(4 * sigma));
    std::vector<double> blur{1};
    double total = 1;
    for (int i = 1; i <= radius; ++i) total += 2 * blur.emplace_back(std::exp(-0.5 * i * i / (sigma * sigma)));
    const auto blurred = [&](int at, int channel) {
        return at < 0 || at >= channels || std::abs(at - channel) > radius ? 0 : blur[std::abs(at - channel)] / total;
    };

    const auto [least, most] = std::ranges::minmax(spectrum);
    std::vector<float> image(std::size_t{image_size} * image_size);
    for (int band = 0; band < image_size; ++band) {
        const double place = (band + 0.5) * ratio - 0.5;
        const auto below = static_cast<int>(std::floor(place));
        std::array<double, image_size> sums{};
        for (int c = std::max(below - radius, 0); c <= std::min(below + 1 + radius, channels - 1); ++c) {
            const double weight = std::lerp(blurred(below, c), blurred(below + 1, c), place - below);
            const float* row = &spectrum[static_cast<std::size_t>(order[c]) * image_size];
            for (int t = 0; t < image_size; ++t) sums[t] += weight * row[t];
        }
        for (int t = 0; t < image_size; ++t) {
            image[t * image_size + band] = std::clamp(static_cast<float>(sums[t]), least, most);
        }
    }
    return image;
}

void sum_images([[maybe_unused]] Device device, const kernels::ImageWindow& window, PieceReader reader, float* rows) {
#ifdef HODR_WITH_CUDA
    if (device.is_cuda()) return gpu::sum_images(device.gpu, window, std::ref(reader), rows);
#endif
    cpu::sum_images(window, std::ref(reader), rows);
}

}  // namespace

SampleRange fetch_window(const HeimdallRow& row, const Header& header) {
    const auto [low, high] = std::ranges::minmax(header.freq_mhz);
    const double reach =
        std::max(header.dm_left(row.dm), 0.0) * delay_per_dm(low, high) / header.tsamp + std::ldexp(1, row.filter);
    const std::int64_t least = image_size * bin_of(row);
    if (!(2 * reach <= max_window) || least > max_window) {
        input::refuse(header.file,
                      "DM {} and a width of 2^{} samples need more than {} spectra. Leave that candidate out.", row.dm,
                      row.filter, max_window);
    }
    const auto count = static_cast<std::int64_t>(2 * reach);
    const std::int64_t more = std::max<std::int64_t>(least - count, 0);
    const auto first = static_cast<std::int64_t>(static_cast<double>(row.sample) - reach) - more / 2;
    return {first, first + count + more};
}

FetchImages fetch_images(const Source& source, const HeimdallRow& row, const std::vector<bool>& blank, Device device) {
    const Header& header = source.header();
    const SampleRange range = fetch_window(row, header);
    const std::int64_t count = range.end - range.first;
    const std::int64_t bin = bin_of(row);
    const std::int64_t step = std::max<std::int64_t>(bin / steps_per_bin, 1);

    // The levels stand in for spectra beyond the ends. Elsewhere they only keep the sums small, and may be rough.
    const bool padded = range.first < 0 || range.end > header.samples;
    std::vector<float> levels = mean_levels(source, row.sample, padded ? image_size * bin : 8);
    const float typical = median(levels);
    for (std::size_t c = 0; c < levels.size(); ++c) {
        if (blank[c]) levels[c] = NAN;
    }
    const auto start = static_cast<int>(((count + bin - 1) / bin / 2 - image_size / 2) * (bin / step));
    const std::vector<int> places =
        places_of(header, std::max(header.dm_left(row.dm), 0.0), static_cast<double>(step) * header.tsamp, start);
    const kernels::ImageWindow window{.channels = header.channels(),
                                      .step = static_cast<int>(step),
                                      .bin = static_cast<int>(bin / step),
                                      .bin_bits = std::countr_zero(static_cast<std::uint64_t>(bin / step)),
                                      .length = static_cast<int>((count + step / 2) / step),
                                      .places = places.data(),
                                      .levels = levels.data()};
    std::vector<float> rows((image_size + levels.size()) * image_size);
    sum_images(device, window, {source, range.first, window}, rows.data());

    const std::span spectrum = std::span(rows).subspan(std::size_t{image_size} * image_size);
    for (std::size_t c = 0; c < levels.size(); ++c) {
        const float level = blank[c] ? typical : levels[c];
        for (float& value : spectrum.subspan(c * image_size, image_size))
            value = value / static_cast<float>(bin) + level;
    }
    FetchImages images{.freq_time = resize_band(spectrum, descending_channels(header)),
                       .dm_time = {rows.data(), spectrum.data()}};
    normalise(images.freq_time);
    normalise(images.dm_time);
    return images;
}

}  // namespace hd
