#include "pipeline/results/report/candidate_images.hpp"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>
#include <numeric>

#include "kernels/cpu/series.hpp"
#include "pipeline/results/store/store.hpp"
#include "pipeline/search/plan/band.hpp"

namespace hd::report {
namespace {

/// Odd, so that the candidate's own DM is one of them.
constexpr int dm_trials = 37;

/// One band of a cut-out.
struct Strip {
    double low_mhz = 0, high_mhz = 0;
    double delay = 0;
    std::span<const float> values;  ///< none if it was masked throughout
    bool in_band = false;           ///< it has data, and is in the candidate's band
};

/// From the lowest frequency up.
std::vector<Strip> strips_of(const Candidate& candidate, const DynamicSpectrum& cutout, const Band& band) {
    const int per = (band.coarse_count() + cutout.bands - 1) / cutout.bands;
    std::vector<Strip> strips;
    for (int first = 0; first < band.coarse_count(); first += per) {
        const int end = std::min(first + per, band.coarse_count());
        const auto [low, high] = band.edges_mhz(first, end);
        auto values = std::span(cutout.values).subspan(strips.size() * cutout.bins, cutout.bins);
        if (std::ranges::adjacent_find(values, std::not_equal_to()) == values.end()) values = {};
        const float shared = std::min(high, candidate.freq_high_mhz) - std::max(low, candidate.freq_low_mhz);
        const float narrower = std::min(high - low, candidate.freq_high_mhz - candidate.freq_low_mhz);
        strips.push_back({low, high, (band.coarse[first].delay + band.coarse[end - 1].delay) / 2, values,
                          !values.empty() && shared >= narrower / 2});
    }
    std::ranges::reverse(strips);
    return strips;
}

/// The parts of a band that were not searched, and are wide enough to be drawn.
struct Gaps {
    explicit Gaps(const Band& band)
        : least_mhz((band.freq_mhz.front() - band.freq_mhz.back() + band.channel_mhz) / 64) {
        for (int row = band.rows() - 1; row > 0; --row) {
            const double low = band.freq_mhz[row] + band.channel_mhz / 2;
            const double high = band.freq_mhz[row - 1] - band.channel_mhz / 2;
            if (high - low > least_mhz) rising.emplace_back(low, high);
        }
    }

    /// Adds a strip to a picture, less any gaps within it.
    void add_around(Image& image, const Strip& strip, std::span<const float> values) const {
        double bottom = strip.low_mhz;
        for (const auto& [low, high] : rising) {
            if (low <= bottom || high >= strip.high_mhz) continue;
            image.add_row(bottom, low, values, least_mhz);
            bottom = high;
        }
        image.add_row(bottom, strip.high_mhz, values, least_mhz);
    }

    double least_mhz;
    std::vector<std::pair<double, double>> rising;
};

/// A few wild cells must not darken the rest.
void set_scale(Image& image, std::vector<float> values) {
    const auto bright = values.begin() + std::ssize(values) / 500;
    std::ranges::partial_sort(values, bright + 1, std::greater());
    image.low = -1.5F;
    image.high = std::max(*bright, 4.0F);
}

void add_recorded(const Candidate& candidate, const DynamicSpectrum& recorded, const Band& band, const Gaps& gaps,
                  const Header& header, CandidateImages& images) {
    if (recorded.bands < 1 || recorded.bins < 1 || !(recorded.bin_s > 0)) return;
    Image& image = images.recorded;
    image.columns = recorded.bins;
    image.left = (recorded.first_s - candidate.time_s) * 1e3;
    image.right = image.left + recorded.bins * recorded.bin_s * 1e3;
    set_scale(image, recorded.values);
    image.low = std::min(image.low, -image.high / 3);  // uncleaned data also dip
    for (const Strip& strip : strips_of(candidate, recorded, band)) gaps.add_around(image, strip, strip.values);
    const float outside = candidate.features.dm_outside;
    const double dm = header.dm_left(outside != 0 ? outside : candidate.dm);
    for (const float mhz : image.edges) {
        const double delay = band.delay.front() + delay_per_dm(mhz, band.freq_mhz.front());
        images.sweep_ms.push_back(static_cast<float>(1e3 * dm * delay));
    }
    const double middle_mhz = (candidate.freq_low_mhz + candidate.freq_high_mhz) / 2;
    const double band_mhz = (image.edges.back() - image.edges.front()) / static_cast<float>(recorded.bands);
    const double crossing_ms = 1e3 * std::abs(dm) * delay_per_dm(middle_mhz, middle_mhz + band_mhz);
    images.aside_ms = std::max({(image.right - image.left) / 25, 2e3 * candidate.width_s, 2.5 * crossing_ms});
}

/// Draws one candidate. Times within it are in bins of the cut-out, from where the first begins.
class ImageMaker {
public:
    ImageMaker(const Candidate& candidate, const Cutout& cutout, const Band& band, const Gaps& gaps)
        : candidate_(candidate),
          gaps_(gaps),
          strips_(strips_of(candidate, cutout, band)),
          bins_(cutout.bins),
          bin_s_(cutout.bin_s),
          centre_((candidate.time_s - cutout.first_s) / cutout.bin_s),
          width_(static_cast<int>(std::clamp<long>(std::lround(candidate.width_s / cutout.bin_s), 1, bins_ / 4))),
          noise_(candidate.features.noise > 0 ? candidate.features.noise : 1) {
        std::ranges::copy_if(strips_, std::back_inserter(own_), &Strip::in_band);
    }

    [[nodiscard]] CandidateImages make() const {
        const float cells_across = candidate_.snr > 24 ? candidate_.snr / 8 : 2;
        const int step = std::max(static_cast<int>(static_cast<float>(width_) / cells_across + 0.25F), 1);
        // A cell's edge falls where the boxcar begins.
        const int first = static_cast<int>(std::max(std::lround(centre_ - width_ / 2.0), 0L) % step);
        CandidateImages images;
        images.spectrum = spectrum(first, step);
        images.profile = sum(own_, first, step);
        images.dm_time = dm_time();
        return images;
    }

private:
    [[nodiscard]] Image grid(double first, int step, int columns) const {
        Image image;
        image.columns = columns;
        image.left = (first - centre_) * bin_s_ * 1e3;
        image.right = image.left + columns * step * bin_s_ * 1e3;
        return image;
    }

    /// Over strips that have data, and over `step` bins at a time.
    [[nodiscard]] std::vector<float> sum(std::span<const Strip> strips, int first, int step) const {
        std::vector<float> all(bins_);
        for (const Strip& strip : strips) kernels::cpu::add_to(all, strip.values.data());
        const float scale = 1 / (noise_ * std::sqrt(std::max(static_cast<float>(strips.size() * step), 1.0F)));
        kernels::cpu::sum_boxes(all, step, all.data());
        const int count = (bins_ - first) / step;
        for (int i = 0; i < count; ++i) all[i] = scale * all[first + i * step];
        all.resize(count);
        return all;
    }

    [[nodiscard]] Image spectrum(int first, int step) const {
        const double cell_snr = candidate_.snr / std::sqrt(static_cast<double>(own_.size()) * width_ / step);
        std::vector<std::pair<Strip, std::vector<float>>> rows;
        std::vector<float> all;
        for (std::size_t i = 0, count = 1; i < strips_.size(); i += count) {
            const bool paired = cell_snr < 2 && i + 1 < strips_.size() && !strips_[i].values.empty() &&
                                !strips_[i + 1].values.empty() &&
                                strips_[i + 1].low_mhz - strips_[i].high_mhz < gaps_.least_mhz;
            count = paired ? 2 : 1;
            auto& [strip, values] = rows.emplace_back(strips_[i], std::vector<float>());
            strip.high_mhz = strips_[i + count - 1].high_mhz;
            if (!strip.values.empty()) values = sum(std::span(strips_).subspan(i, count), first, step);
            all.insert(all.end(), values.begin(), values.end());
        }
        if (all.empty()) return {};
        Image image = grid(first, step, (bins_ - first) / step);
        set_scale(image, std::move(all));
        for (const auto& [strip, values] : rows) gaps_.add_around(image, strip, values);
        return image;
    }

    /// The sum over the candidate's band at a DM greater by `extra`, about the delay `pivot`.
    [[nodiscard]] std::vector<float> series(double extra, double pivot) const {
        std::vector<float> sums(bins_);
        const double bins_per_delay = extra / bin_s_;
        for (const Strip& strip : own_) {
            const auto shift = static_cast<int>(std::lrint(bins_per_delay * (strip.delay - pivot)));
            const int first = std::max(0, -shift);
            const int count = bins_ - std::abs(shift);
            if (count > 0) kernels::cpu::add_to(std::span(sums).subspan(first, count), &strip.values[first + shift]);
        }
        return sums;
    }

    [[nodiscard]] Image dm_time() const {
        if (own_.size() < 2 || own_.front().delay <= own_.back().delay) return {};
        const double pivot = (own_.front().delay + own_.back().delay) / 2;
        // The outermost DMs smear the pulse over many widths, but part no two strips, and stay in the cut-out.
        const double smear = std::min(std::min<double>(16, own_.size()) * width_, 0.6 * bins_);
        const double dm_step = smear * bin_s_ / (own_.front().delay - own_.back().delay) / (dm_trials / 2.0);
        const auto extra = [&](int trial) { return (trial - (dm_trials - 1) / 2.0) * dm_step; };
        const int step = std::max(width_ / 4, 1);
        // The outer boxcars hang over the ends, so that the picture is as wide as the spectrum.
        const int first = -(width_ / 2 / step + 1) * step;
        Image image = grid(first + (width_ - step) / 2.0, step, (bins_ - width_ - 2 * first) / step + 1);
        const float scale = 1 / (noise_ * std::sqrt(static_cast<float>(own_.size() * width_)));
        std::vector<float> plane(static_cast<std::size_t>(dm_trials) * image.columns);
        auto cell = plane.begin();
        std::vector<float> running(bins_ + 1);
        for (int trial = 0; trial < dm_trials; ++trial) {
            const std::vector<float> sums = series(extra(trial), pivot);
            std::partial_sum(sums.begin(), sums.end(), running.begin() + 1);
            for (int column = 0, i = first; column < image.columns; ++column, i += step)
                *cell++ = scale * (running[std::clamp(i + width_, 0, bins_)] - running[std::clamp(i, 0, bins_)]);
        }
        image.low = -1.5F;
        image.high = std::max(kernels::cpu::find_extremes(plane).greatest, 4.0F);
        for (int trial = 0; trial < dm_trials; ++trial) {
            const double dm = candidate_.dm + extra(trial);
            image.add_row(dm - dm_step / 2, dm + dm_step / 2,
                          std::span(plane).subspan(static_cast<std::size_t>(trial) * image.columns, image.columns));
        }
        return image;
    }

    const Candidate& candidate_;
    const Gaps& gaps_;
    std::vector<Strip> strips_;
    std::vector<Strip> own_;  ///< those in the candidate's band
    int bins_;
    double bin_s_;
    double centre_;
    int width_;
    float noise_;
};

}  // namespace

std::vector<CandidateImages> candidate_images(const ShownRuns& runs, std::span<const std::size_t> rows) {
    std::map<std::size_t, std::vector<std::size_t>> places;  // in `rows`, by observation
    for (std::size_t i = 0; i < rows.size(); ++i) {
        const Row& row = runs.rows[rows[i]];
        if (row.candidate.event > 0 && runs.observations[row.observation].channels > 0)
            places[row.observation].push_back(i);
    }
    std::vector<CandidateImages> all_images(rows.size());
    for (const auto& [observation, own] : places) {
        const Store store(runs.observations[observation].store);
        const Band band(store.origin().header, store.origin().extent.user_mask);
        const Gaps gaps(band);
        const auto candidate = [&](std::size_t i) -> const Candidate& { return runs.rows[rows[own[i]]].candidate; };
        store.hold();
        std::mutex reading;
        tbb::parallel_for(std::size_t{0}, own.size(), [&](std::size_t i) {
            std::unique_lock lock(reading);
            const Cutout cutout = store.cutout(candidate(i));
            lock.unlock();
            if (cutout.bands < 1 || cutout.bins < 4 || !(cutout.bin_s > 0)) return;
            all_images[own[i]] = ImageMaker(candidate(i), cutout, band, gaps).make();
            add_recorded(candidate(i), cutout.recorded, band, gaps, store.origin().header, all_images[own[i]]);
        });
    }
    return all_images;
}

}  // namespace hd::report
