#include "pipeline/analysis/bursts/cluster_fit.hpp"

#include <spdlog/spdlog.h>

#include "pipeline/analysis/bursts/describe.hpp"
#include "pipeline/analysis/bursts/digitiser.hpp"
#include "pipeline/analysis/bursts/residuals.hpp"

namespace hd::bursts {
namespace {

/// In candidates' widths, on either side: where there may be signal, and where components are sought.
constexpr double signal_widths = 3, allowed_widths = 8;
/// On either side of those, for baselines and the noise: their length again, and at least this many samples.
constexpr double least_margin_samples = 128;
/// Samples are averaged where a window would pass either of these.
constexpr double most_bins = 8192, most_cells = 1 << 24;
/// Rows in the brightest candidate's band, and in all.
constexpr double rows_in_band = 32, least_rows = 48, most_rows = 512;
/// The times are widened this often at most, when the model outgrows them.
constexpr int most_passes = 4;
/// Another candidate that is wider by more than this, and lies under the burst, is left to the baseline.
constexpr double widest_neighbour = 4;
/// A component that much wider is part of the baseline too, unless it has this S/N among so many sums of its own width.
constexpr double least_wide_snr = 6, baseline_widths = 128;
/// A component without a candidate is remarked on from this S/N.
constexpr double least_unlisted_snr = 8;

std::pair<double, double> band_of(const Candidate& candidate, const Grid& grid) {
    if (!(candidate.freq_high_mhz > candidate.freq_low_mhz)) return {grid.low_mhz(), grid.high_mhz()};
    return {candidate.freq_low_mhz, candidate.freq_high_mhz};
}

std::int64_t row_channels(const Candidate& brightest, const Header& header) {
    const double in_band = (brightest.freq_high_mhz - brightest.freq_low_mhz) / header.channel_mhz;
    const double channels = std::min(in_band > 0 ? in_band / rows_in_band : HUGE_VAL, header.channels() / least_rows);
    return std::max<std::int64_t>(static_cast<std::int64_t>(std::max(channels, header.channels() / most_rows)), 1);
}

}  // namespace

ClusterFit::ClusterFit(const Data& data, const Cluster& cluster)
    : data_(data), cluster_(cluster), header_(data.source.header()), dm_(data.dm.value_or(cluster.members.front().dm)) {
    const Candidate& brightest = cluster.members.front();
    for (const Candidate& c : cluster.members) {
        const double time_s = time_along(c, dm_, header_);
        const double lean_s =
            c.freq_low_mhz > 0 ? std::abs(c.dm - dm_) * delay_per_dm(c.freq_low_mhz, c.freq_high_mhz) / 2 : 0;
        const Interval own = Interval{time_s, time_s}.widened(lean_s);
        const Interval signal = own.widened(signal_widths * width_of(c, header_));
        const Interval allowed = own.widened(allowed_widths * (width_of(c, header_) + header_.tsamp));
        signal_ = &c == &brightest ? signal : signal_.with(signal);
        allowed_ = &c == &brightest ? allowed : allowed_.with(allowed);
    }
    for (int pass = 1;; ++pass) {
        const Window window = read(dm_, allowed_);
        const Grid grid(window, row_channels(brightest, header_));
        if (std::ranges::all_of(grid.rows, [](const Grid::Row& row) { return row.weight == 0; })) return;
        const auto [low_mhz, high_mhz] = band_of(brightest, grid);
        const double noise = noise_of_sums(grid, low_mhz, high_mhz, width_of(brightest, header_), signal_);
        Digitiser digitiser(data.source, data.bits, window, grid);
        Model start = chosen_ ? chosen_->solution.model : first_model(grid);
        // Least squares would take long to fill a flat top with components, so one rough solution is looked at first.
        bool cut_off = !shortfall_.empty() || digitiser.cuts_off(start, noise);
        if (!cut_off) {
            chosen_ = choose_model(start, grid, allowed_, noise);
            cut_off = digitiser.cuts_off(chosen_->solution);
        }
        if (cut_off) {
            chosen_ =
                digitiser.choose(shortfall_.empty() ? first_model(grid) : std::move(start), signal_, allowed_, noise);
            shortfall_ = digitiser.shortfall(chosen_->solution);
        }
        for (std::size_t k = 0; k < chosen_->solution.model.components.size(); ++k) {
            if (chosen_->solution.snr(k) > 0 &&
                is_sound(chosen_->solution, k, grid, allowed_.widened(allowed_.length_s())))
                continue;
            chosen_.reset();
            return;
        }
        pulses_.clear();
        for (std::size_t k = 0; k < chosen_->solution.model.components.size(); ++k) {
            if (!is_baseline(k)) pulses_.push_back(k);
        }
        if (pulses_.empty()) chosen_.reset();
        if (!chosen_ || pass == most_passes || !widen()) return;
    }
}

Model ClusterFit::first_model(const Grid& grid) const {
    Model model{
        .components = {}, .dm = dm_, .coherent_dm = data_.coherent_dm, .dm_known = data_.dm || header_.channels() == 1};
    for (const Candidate& c : cluster_.members) {
        const auto [low_mhz, high_mhz] = band_of(c, grid);
        Component& own = model.components.emplace_back(
            component_like(low_mhz, high_mhz, width_of(c, header_), std::fmax(c.snr, 3), grid));
        own.arrival_s = c.time_s + header_.dm_left(c.dm) * delay_per_dm(own.pivot_mhz, grid.top_mhz());
    }
    return model;
}

/// Red noise has swells that pass for wide components. They stay in the model, where they level the baseline.
bool ClusterFit::is_baseline(std::size_t component) const {
    const auto& [grid, solution, noise] = *chosen_;
    const double width_s = solution.model.width_s(solution.model.components[component], grid);
    const auto is_as_wide = [&](const Candidate& c) { return width_s < widest_neighbour * width_of(c, header_); };
    if (std::ranges::any_of(cluster_.members, is_as_wide)) return false;
    const Interval own = times_of(std::array{component}, dm_, 1);
    const Grid around(read(dm_, own.widened(baseline_widths / 2 * width_s)), grid.row_channels);
    const auto [low_mhz, high_mhz] = band_of(cluster_.members.front(), grid);
    const double red_noise = noise_of_sums(around, low_mhz, high_mhz, width_s, own);
    return red_noise > noise && solution.snr(component) * std::sqrt(noise / red_noise) < least_wide_snr;
}

/// Makes room for a model that reaches beyond the times that were set for it, and returns whether it did.
bool ClusterFit::widen() {
    const auto& [grid, solution, noise] = *chosen_;
    const auto bright = bright_times(grid, render(solution.model, grid, solution.at.rows));
    if (signal_.holds(bright.value_or(signal_)) && allowed_.holds(times_of(pulses_, dm_, burst_widths))) return false;
    signal_ = signal_.with(bright.value_or(signal_)).with(times_of(pulses_, dm_, 2));
    allowed_ = allowed_.with(signal_).with(times_of(pulses_, dm_, allowed_widths));
    return true;
}

double ClusterFit::saturated_share(std::span<const std::size_t> components) const {
    const auto& [grid, solution, noise] = *chosen_;
    const Interval times = times_of(components, dm_, 2);
    double lost = 0, whole = 0;
    for (std::size_t bin = 0; bin < shortfall_.size(); ++bin)
        lost += times.holds(grid.time_of(static_cast<double>(bin) + 0.5)) ? shortfall_[bin] * grid.bin_s : 0;
    for (std::size_t r = 0; r < grid.rows.size(); ++r) {
        for (const std::size_t k : components) {
            whole += grid.rows[r].weight == 0
                         ? 0
                         : grid.rows[r].channels * solution.at.rows[r].gain(solution.model.modulation) *
                               solution.model.components[k].area(grid.rows[r].freq_mhz);
        }
    }
    return std::clamp(lost / whole, 0.0, 1.0);
}

Interval ClusterFit::times_of(std::span<const std::size_t> components, double dm, double widths) const {
    const Model& model = chosen_->solution.model;
    Interval times{HUGE_VAL, -HUGE_VAL};
    for (const std::size_t k : components) {
        const Component& c = model.components[k];
        const double time_s = model.time_s(c, c.pivot_mhz, chosen_->grid, dm);
        const double reach_s = widths * model.width_s(c, chosen_->grid);
        times = times.with({time_s - reach_s, time_s + reach_s + model.tail_s(c, chosen_->grid)});
    }
    return times;
}

/// What `times` along the fit's DM take along another, in the band of the brightest candidate.
Interval ClusterFit::moved(Interval times, double dm) const {
    const Candidate& brightest = cluster_.members.front();
    const auto [low_mhz, top_mhz] = std::ranges::minmax(header_.freq_mhz);
    const auto at = [&](double freq_mhz) {
        const double shift_s = (dm_ - dm) * delay_per_dm(std::clamp(freq_mhz, low_mhz, top_mhz), top_mhz);
        return Interval{times.first_s + shift_s, times.end_s + shift_s};
    };
    return at(brightest.freq_low_mhz).with(at(brightest.freq_high_mhz));
}

Window ClusterFit::read(double dm, Interval times) const {
    const Interval allowed = moved(allowed_, dm);
    times = times.with(allowed.widened(std::max(allowed_.length_s(), least_margin_samples * header_.tsamp)));
    const double bin_samples = times.length_s() / header_.tsamp / std::min(most_bins, most_cells / header_.channels());
    Window window(data_.source, dm, times, static_cast<std::int64_t>(std::ceil(bin_samples)), data_.masks);
    const Interval around = times.widened(times.length_s());
    for (const Candidate& other : data_.candidates.crossing(around.first_s, around.end_s, dm)) {
        if (std::ranges::count(cluster_.members, other.id, &Candidate::id) > 0) continue;
        const double time_s = time_along(other, dm_, header_);
        const bool lies_under = signal_.widened(Window::blanked_widths * other.width_s).holds(time_s);
        if (!lies_under || other.width_s < widest_neighbour * width_of(cluster_.members.front(), header_))
            window.blank(other);
    }
    window.normalise(moved(signal_, dm), allowed);
    return window;
}

std::vector<ClusterFit::Burst> ClusterFit::bursts() const {
    std::vector<Burst> out;
    if (!chosen_) return {{{.id = cluster_.members.front().id}, {}}};
    const auto& [grid, solution, noise] = *chosen_;
    const Model& model = solution.model;
    const auto time_s = [&](std::size_t k) {
        return model.time_s(model.components[k], model.components[k].pivot_mhz, grid, model.dm);
    };
    const auto width_s = [&](std::size_t k) { return model.width_s(model.components[k], grid); };
    /// From a candidate, along its own sweep.
    const auto apart_s = [&](std::size_t k, const Candidate& c) {
        return std::abs(model.time_s(model.components[k], model.components[k].pivot_mhz, grid, c.dm) - c.time_s);
    };
    std::vector<std::size_t> order = pulses_;
    std::ranges::sort(order, {}, time_s);

    std::vector<std::size_t> burst_of(model.components.size());
    for (const std::size_t k : order) {
        const auto joins = [&](std::size_t l) {
            const auto holds_both = [&](const Candidate& c) {
                return std::max(apart_s(k, c), apart_s(l, c)) <= c.width_s / 2;
            };
            return time_s(k) - time_s(l) <= burst_widths * std::max(width_s(k), width_s(l)) ||
                   std::ranges::any_of(cluster_.members, holds_both);
        };
        if (out.empty() || std::ranges::none_of(out.back().components, joins)) out.push_back({{.id = -1}, {}});
        out.back().components.push_back(k);
        burst_of[k] = out.size() - 1;
    }
    for (const Candidate& c : cluster_.members) {
        const std::size_t k = std::ranges::min(order, {}, [&](std::size_t l) { return apart_s(l, c); });
        if (apart_s(k, c) > burst_widths * std::max(width_s(k), width_of(c, header_))) {
            out.push_back({{.id = c.id}, {}});
        } else if (Burst& own = out[burst_of[k]]; own.fitted.id < 0) {
            own.fitted = describe(*chosen_, own.components, data_.unit_jy);
            own.fitted.id = c.id;
            own.fitted.saturated_share = saturated_share(own.components);
        }
    }
    std::erase_if(out, [&](const Burst& burst) {
        if (burst.fitted.id >= 0) return false;
        if (const std::size_t k = burst.components.front(); solution.snr(k) >= least_unlisted_snr) {
            spdlog::info(
                "{}: a pulse of S/N {:.1f} at {:.5f} s has no candidate. It is fitted with candidate {}, but not "
                "listed.",
                header_.file, solution.snr(k), time_s(k), cluster_.members.front().id);
        }
        return true;
    });
    return out;
}

}  // namespace hd::bursts
