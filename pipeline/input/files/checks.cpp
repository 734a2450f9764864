#include "pipeline/input/files/checks.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "pipeline/base/text/text.hpp"

namespace hd::input {
namespace {

constexpr double max_mjd = 1e6;

void check_range(std::string_view name, std::string_view what, double value, double low, double high) {
    if (value >= low && value <= high) return;
    refuse(name, "the {} is {}, but must be from {:g} to {:g}. Correct the header.", what, value, low, high);
}

}  // namespace

void check_dimensions(std::string_view name, std::int64_t channels, std::int64_t products, std::int64_t bits) {
    if (channels < 1 || channels > max_channels) {
        refuse(name, "{} channels is not within 1 to {}. Correct the header.", channels, max_channels);
    }
    if (products < 1 || products > max_products) {
        refuse(name, "{} polarisation products is not within 1 to {}. Correct the header.", products, max_products);
    }
    if (bits < 1 || bits > 32 || !std::has_single_bit(static_cast<unsigned>(bits))) {
        refuse(name, "samples of {} bits cannot be read. Use 1, 2, 4, 8, 16 or 32 bits.", bits);
    }
}

void check_axes(const Header& header) {
    check_range(header.file, "sample time (s)", header.tsamp, 1e-9, 1e4);
    for (const double freq : header.freq_mhz) check_range(header.file, "frequency of a channel (MHz)", freq, 1e-3, 1e7);
    check_range(header.file, "channel width (MHz)", header.channel_mhz, 1e-9, 1e7);
    check_range(header.file, "start (MJD)", mjd_of(header.start), -1, max_mjd);
}

std::string summed_note(double mhz) { return fmt::format("{} = {:.10g}", summed_label, mhz); }

double summed_band(std::string_view noted, double channels, double channel_mhz) {
    const double mhz = to_number(trim(noted)).value_or(channels > 1 ? channels * channel_mhz : 0);
    return mhz > 0 && mhz <= 1e7 ? mhz : 0;
}

std::vector<double> even_channels(double first_mhz, double step_mhz, std::int64_t channels) {
    std::vector<double> freq(channels);
    for (std::int64_t c = 0; c < channels; ++c) freq[c] = first_mhz + static_cast<double>(c) * step_mhz;
    return freq;
}

double typical_spacing(std::vector<double> freq_mhz) {
    if (freq_mhz.size() < 2 || !std::ranges::all_of(freq_mhz, [](double f) { return std::isfinite(f); })) return 0;
    std::ranges::sort(freq_mhz);
    std::adjacent_difference(freq_mhz.begin(), freq_mhz.end(), freq_mhz.begin());
    const auto middle = freq_mhz.begin() + std::ssize(freq_mhz) / 2;
    std::nth_element(freq_mhz.begin() + 1, middle, freq_mhz.end());
    return *middle;
}

bool evenly_spaced(std::span<const double> freq_mhz, double step_mhz, double tolerance_mhz) {
    return std::ranges::equal(freq_mhz, even_channels(freq_mhz.front(), step_mhz, std::ssize(freq_mhz)),
                              [&](double a, double b) { return std::abs(a - b) <= tolerance_mhz; });
}

Epoch start_at(std::string_view name, double mjd) {
    check_range(name, "start (MJD)", mjd, 0, max_mjd);
    return epoch_of(mjd);
}

double stated_dm(std::string_view name, std::optional<double> dm) {
    if (!(dm > 0)) return 0;
    check_range(name, "DM that was removed", *dm, 0, 1e6);
    return *dm;
}

std::int64_t whole_spectra(const Header& header, const Packing& packing, std::int64_t bytes) {
    if (bytes > max_bytes) refuse(header.file, "{} bytes is over the limit of {}. Split the data.", bytes, max_bytes);
    const std::int64_t samples = bytes * 8 / (std::int64_t{header.channels()} * packing.products * packing.bits);
    if (samples < 1) {
        refuse(header.file, "its {} bytes of data hold no whole spectrum, which takes {}. Was it cut short?", bytes,
               packing.bytes(1, header.channels()));
    }
    if (const std::int64_t extra = bytes - packing.bytes(samples, header.channels()); extra > 0) {
        spdlog::warn("{}: the last spectrum is cut short; its {} bytes are left out.", header.file, extra);
    }
    return samples;
}

void warn_of_barycentring(std::string_view name) {
    spdlog::warn("{}: the data are barycentred, so times and MJDs are barycentric too.", name);
}

void refuse_concatenated(const File& file, std::int64_t at) {
    const std::string whole = whole_file(file.name()).string();
    const std::int64_t next = file.first_byte() + at;
    refuse(file.name(),
           "another header begins at byte {}, as if files were joined with cat. Search those, or {} and {}.", next,
           name_of_part(whole, file.first_byte(), next), name_of_part(whole, next, file.first_byte() + file.size()));
}

void check_gaps(const Header& header, double missing_samples) {
    const double seconds = missing_samples * header.tsamp;
    if (seconds > seconds_per_day) {
        refuse(header.file,
               "{:g} s of the observation are missing, and the limit is a day. Search its files one by one.", seconds);
    }
    if (seconds > 0)
        spdlog::warn("{}: {:g} s of the observation are missing, and are not searched.", header.file, seconds);
}

}  // namespace hd::input
