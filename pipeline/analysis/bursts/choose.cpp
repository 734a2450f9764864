// Models are compared by chi-squared plus a penalty for each thing that they claim. A penalty is what noise alone
// would gain about once in a thousand bursts.

#include "pipeline/analysis/bursts/choose.hpp"

#include <cmath>
#include <map>
#include <numeric>

#include "pipeline/analysis/bursts/residuals.hpp"
#include "pipeline/base/statistics.hpp"

namespace hd::bursts {
namespace {

/// For five parameters; and more for one that touches no brighter component, since it could have been anywhere nearby.
constexpr double component_penalty = 18, apart_penalty = 16;
constexpr double scatter_penalty = 10;
constexpr double unsmeared_penalty = 10;
/// Chi-squared of n degrees of freedom passes 8 + 2.7 n once in a thousand.
constexpr double slopes_penalty = 8, slope_penalty = 2.7;
/// Two of one time and width are taken for one with a patchy spectrum, unless that fits worse. This is for each row,
/// and is about what the row's gain then costs.
constexpr double simultaneous_penalty = 5;
/// No pulse is quite a Gaussian. A component must do more than mend this share of a brighter one that it touches.
constexpr double shape_error = 0.03, least_touching = 0.05;
/// Equal Gaussians that overlap by more are under half a width apart, and are taken for one.
constexpr double most_overlap = 0.7;
constexpr double least_patchy_modulation = 0.2;
constexpr double least_component_snr = 3;
/// Two components gain too little over one unless it has this S/N.
constexpr double least_split_snr = 10;
constexpr std::size_t most_splits = 4;
/// An addition is worth building on if it gains this much chi-squared, and falls no further short of its penalty.
constexpr double least_promise = 2, most_shortfall = 18;
constexpr std::size_t most_first_steps = 2;
/// Bins in a deviation of the narrowest component: while choosing, and for the result. They lose 2 and 0.1 % of S/N.
constexpr double choosing_bins = 1.5, final_bins = 6;
constexpr double choosing_tolerance = 0.5, final_tolerance = 0.01;

bool are_simultaneous(const Model& model, std::size_t k, std::size_t l, const Grid& grid) {
    const Component &one = model.components[k], &other = model.components[l];
    const double apart_s =
        model.time_s(one, one.pivot_mhz, grid, model.dm) - model.time_s(other, other.pivot_mhz, grid, model.dm);
    const auto [narrower, wider] = std::minmax({model.sigma_s(one, grid), model.sigma_s(other, grid)});
    return std::abs(apart_s) < narrower && wider < 2 * narrower;
}

/// For all but the components' shapes.
double penalty(const Model& model) {
    const auto count = static_cast<double>(model.components.size());
    return count * component_penalty + (model.scattered ? scatter_penalty : 0) +
           (model.smeared ? 0 : unsmeared_penalty) +
           (model.sloped ? slopes_penalty + slope_penalty * (count - (model.dm_known ? 0 : 1)) : 0);
}

double penalised_cost(const Solution& solution, const Grid& grid, Interval times) {
    const std::size_t count = solution.model.components.size();
    double cost = solution.at.cost + penalty(solution.model);
    // Any sound model is better than any other, and of the others the smaller.
    const double unsound = 1e12 * static_cast<double>(count);
    for (std::size_t k = 0; k < count; ++k) {
        if (!is_sound(solution, k, grid, times)) return unsound;
        double touched = 0;
        bool brightest = true;
        for (std::size_t l = 0; l < count; ++l) {
            if (l == k || solution.snr(l) < solution.snr(k)) continue;
            brightest = false;
            if (solution.overlap(k, l) > most_overlap) return unsound;
            if (solution.overlap(k, l) > least_touching) touched = std::max(touched, solution.snr(l));
        }
        // One that is beyond doubt pays nothing for standing apart, or a false one would gain by bridging the gap.
        const double doubt =
            std::clamp(2 * (component_penalty + apart_penalty) - square(solution.snr(k)), 0.0, apart_penalty);
        cost += touched > 0 || brightest ? square(shape_error * touched) : doubt;
        for (std::size_t l = 0; l < k; ++l)
            cost += are_simultaneous(solution.model, k, l, grid)
                        ? simultaneous_penalty * static_cast<double>(grid.rows.size())
                        : 0;
    }
    return std::isfinite(cost) ? cost : unsound;
}

/// The same model, with each pivot where its component has its S/N.
Model centred(const Solution& solution, const Grid& grid) {
    Model model = solution.model;
    for (std::size_t k = 0; k < model.components.size(); ++k) {
        if (std::isfinite(solution.at.mean_mhz[k]))
            model.components[k].pivot_at(solution.at.mean_mhz[k], grid.header->dm_left(model.dm));
    }
    return model;
}

/// Two components in the place of one. With `drifting`, the later is lower, and the DM falls by what that explains.
Model split(Model model, std::size_t k, const Grid& grid, bool drifting) {
    const Component whole = model.components[k];
    const double sigma_s = model.sigma_s(whole, grid);
    const double band_mhz = whole.band_mhz / std::sqrt(std::max(-2 * whole.curvature, 4.0));
    model.components.push_back(whole);
    for (const auto& [part, side] : {std::pair(&model.components[k], -1), std::pair(&model.components.back(), 1)}) {
        part->log_area -= std::numbers::ln2;
        part->log_sigma += std::log(0.6);
        part->arrival_s += side * 0.8 * sigma_s;
        if (drifting) part->tilt -= side * 0.4 * whole.band_mhz / band_mhz;
    }
    const double lean = 0.4 * 0.8 * sigma_s / band_mhz;
    if (drifting && model.fits_dm()) model.dm -= lean / delay_per_dm(whole.pivot_mhz - 0.5, whole.pivot_mhz + 0.5);
    return model;
}

Model with_scattering(Model model, const Grid& grid) {
    const Component narrowest = std::ranges::min(model.components, {}, &Component::log_sigma);
    model.scattered = true;
    model.log_scatter = 0;
    model.log_scatter = std::log(0.8 * model.sigma_s(narrowest, grid) / model.tail_s(narrowest, grid));
    for (Component& c : model.components) {
        const double variance = std::exp(2 * c.log_sigma);
        c.arrival_s -= 0.8 * model.tail_s(c, grid);
        c.log_sigma = std::log(std::max(variance - square(0.8 * model.tail_s(c, grid)), variance / 4)) / 2;
    }
    return model;
}

/// Takes each component that overlaps an earlier one for the tail of that. Nothing if none does.
std::optional<Model> with_tails_as_scattering(const Solution& solution, Model model, const Grid& grid) {
    constexpr double least_tail_overlap = 0.2;
    const auto time_s = [&](const Component& c) { return model.time_s(c, c.pivot_mhz, grid, model.dm); };
    std::vector<Component> kept;
    double tail_s = 0;
    for (std::size_t k = 0; k < model.components.size(); ++k) {
        const Component& own = model.components[k];
        bool trails = false;
        for (std::size_t l = 0; l < model.components.size(); ++l)
            trails |= solution.overlap(k, l) > least_tail_overlap && time_s(model.components[l]) < time_s(own);
        if (trails) tail_s = std::max(tail_s, model.sigma_s(own, grid));
        if (!trails) kept.emplace_back(own).log_area += std::numbers::ln2;
    }
    if (tail_s == 0) return {};
    model.components = std::move(kept);
    model.scattered = true;
    model.log_scatter = std::log(tail_s);
    return model;
}

Model without_scattering(Model model, const Grid& grid) {
    for (Component& c : model.components) {
        c.arrival_s += 0.8 * model.tail_s(c, grid);
        c.log_sigma = std::log(std::hypot(std::exp(c.log_sigma), 0.8 * model.tail_s(c, grid)));
    }
    model.scattered = false;
    return model;
}

Model with_slopes(Model model, bool sloped) {
    model.sloped = sloped;
    for (Component& c : model.components) c.slope = 0;
    return model;
}

/// Keeps each component's recorded width, as far as it can.
Model with_smearing(const Model& from, bool smeared, const Grid& grid) {
    Model model = from;
    model.smeared = smeared;
    for (Component& c : model.components) {
        const double recorded = square(from.sigma_s(c, grid));
        c.log_sigma = std::log(std::max(0.8 * recorded - square(model.instrument_s(c, grid)), recorded / 10)) / 2;
    }
    return model;
}

/// Takes the spectra for scintillation on broad ones, and so components at one time for one.
Model with_patchy_spectra(const Solution& solution, Model model, const Grid& grid) {
    std::vector<Component> kept;
    for (std::size_t k = 0; k < model.components.size(); ++k) {
        bool brightest = true;
        for (std::size_t l = 0; l < model.components.size(); ++l)
            brightest &= !(solution.snr(l) > solution.snr(k) && are_simultaneous(model, k, l, grid));
        if (!brightest) continue;
        Component& c = kept.emplace_back(model.components[k]);
        c.band_mhz = grid.high_mhz() - grid.low_mhz();
        c.log_area -= 1;
        c.tilt = 0;
        c.curvature = -2;
    }
    model.components = std::move(kept);
    model.modulation = 1;
    return model;
}

/// Gives a component's area to the one that it overlaps most.
Model without_component(const Solution& solution, Model model, std::size_t k, const Grid& grid) {
    std::size_t heir = k == 0 ? 1 : 0;
    for (std::size_t l = 0; l < model.components.size(); ++l) {
        if (l != k && solution.overlap(k, l) > solution.overlap(k, heir)) heir = l;
    }
    if (Component& c = model.components[heir]; solution.overlap(k, heir) > least_touching) {
        const double share = solution.snr(k) / (solution.snr(k) + solution.snr(heir));
        const double apart_s =
            model.time_s(model.components[k], c.pivot_mhz, grid, 0) - model.time_s(c, c.pivot_mhz, grid, 0);
        c.log_area -= std::log1p(-share);
        c.arrival_s += share * apart_s;
        c.log_sigma = std::log(std::exp(2 * c.log_sigma) + share * (1 - share) * square(apart_s)) / 2;
    }
    model.components.erase(model.components.begin() + static_cast<std::ptrdiff_t>(k));
    return model;
}

class Chooser {
public:
    Chooser(const Grid& grid, Interval times, double least_noise, std::size_t most)
        : fine_(grid), grid_(grid), times_(times), least_noise_(least_noise), noise_(least_noise), most_(most) {}

    /// Improves a model by one change at a time.
    void improve(Model model) {
        std::vector<std::pair<double, double>> passed;  // the penalty and the cost after each round
        for (std::size_t round = 0; round < 2 * most_components; ++round) {
            const std::optional<Component> left = settle(model);
            const bool added = take_best(additions(left)) || take_two_steps();
            bool removed = false;
            while ((added || round == 0 || cost_ > 0) && take_best(removals())) removed = true;
            model = centred(best_, grid_);
            // Solutions are not exact, so changes can lead in a circle.
            const auto is_the_same = [&](const auto& earlier) {
                return earlier.first == penalty(model) && std::abs(earlier.second - cost_) < choosing_tolerance;
            };
            if ((!added && !removed) || std::ranges::any_of(passed, is_the_same)) break;
            passed.emplace_back(penalty(model), cost_);
        }
    }

    /// Begins again at a DM that shows finer structure, held until the components are found, and keeps the better.
    void try_sharper_dm() {
        Model first = centred(best_, grid_);
        const auto dm = first.dm_known ? std::nullopt : sharper_dm(first, fine_, times_, noise_);
        if (!dm) return;
        Model model{
            .components = {first.components.front()}, .dm = *dm, .coherent_dm = first.coherent_dm, .dm_known = true};
        const auto brightest = brightest_left(model, fine_, {{}, fine_.values}, times_, noise_);
        if (!brightest) return;
        model.components = {*brightest};
        improve(model);
        model = centred(best_, grid_);
        model.dm_known = false;
        improve(with_slopes(model, false));
        take_best({first});
    }

    ChosenModel finish() {
        const Model model = centred(best_, grid_);
        bin_for(model.components, model, final_bins);
        best_ = solve(model, grid_, noise_, final_tolerance);
        measure_noise();
        best_ = solve(centred(best_, grid_), grid_, noise_, final_tolerance);
        return {std::move(grid_), std::move(best_), noise_};
    }

private:
    void bin_for(std::span<const Component> components, const Model& model, double bins_in_sigma) {
        double sigma_s = times_.length_s();
        for (const Component& c : components)
            sigma_s = std::min(sigma_s, std::hypot(model.sigma_s(c, fine_), model.tail_s(c, fine_) / 6));
        const int factor = fine_.may_bin ? static_cast<int>(std::max(sigma_s / bins_in_sigma / fine_.bin_s, 1.0)) : 1;
        if (std::exchange(factor_, factor) != factor) grid_ = fine_.binned(factor);
    }

    void measure_noise() {
        noise_ = std::max(least_noise_, noise_under_burst(grid_, render(best_.model, grid_, best_.at.rows)));
    }

    /// Solves a model on bins that suit it, and the component that it may lack, which is returned.
    std::optional<Component> settle(const Model& model) {
        bin_for(model.components, model, choosing_bins);
        best_ = solve(model, grid_, noise_, choosing_tolerance);
        measure_noise();
        Model settled = centred(best_, grid_);
        const auto left = brightest_left(settled, fine_, render(settled, fine_, best_.at.rows), times_, noise_);
        std::vector<Component> all = settled.components;
        if (left) all.push_back(*left);
        bin_for(all, settled, choosing_bins);
        best_ = solve(std::move(settled), grid_, noise_, choosing_tolerance);
        cost_ = penalised_cost(best_, grid_, times_);
        return left;
    }

    [[nodiscard]] std::vector<Model> additions(const std::optional<Component>& left) const {
        const Model model = centred(best_, grid_);
        const std::size_t count = model.components.size();
        std::vector<Model> trials;
        if (!model.scattered) {
            trials.push_back(with_scattering(model, grid_));
            if (auto tailed = with_tails_as_scattering(best_, model, grid_)) trials.push_back(std::move(*tailed));
        }
        if (!model.sloped && grid_.rows.size() > 2 && (model.dm_known || count > 1))
            trials.push_back(with_slopes(model, true));
        const auto is_smeared_out = [&](const Component& c) {
            return model.instrument_s(c, grid_) > std::max(0.6 * model.sigma_s(c, grid_), 0.5 * grid_.header->tsamp);
        };
        if (model.smeared && std::ranges::any_of(model.components, is_smeared_out))
            trials.push_back(with_smearing(model, false, grid_));
        Model with_left = model;
        if (left) with_left.components.push_back(*left);
        bool patchy = model.modulation > least_patchy_modulation;
        for (std::size_t k = 0; k < with_left.components.size(); ++k) {
            for (std::size_t l = 0; l < k; ++l) patchy |= are_simultaneous(with_left, k, l, grid_);
        }
        if (patchy) trials.push_back(with_patchy_spectra(best_, model, grid_));
        if (count >= most_) return trials;
        if (left) trials.push_back(with_left);
        // A component that is really two has more of its S/N to show it with, and is wider.
        std::vector<std::size_t> order(count);
        std::iota(order.begin(), order.end(), 0);
        std::ranges::sort(order, std::greater(), [&](std::size_t k) {
            return std::fmax(best_.snr(k), 0) * model.sigma_s(model.components[k], grid_);
        });
        for (const std::size_t k : std::span(order).first(std::min(count, most_splits))) {
            if (best_.snr(k) >= least_split_snr) trials.push_back(split(model, k, grid_, true));
        }
        return trials;
    }

    [[nodiscard]] std::vector<Model> removals() const {
        const Model model = centred(best_, grid_);
        const std::size_t count = model.components.size();
        std::vector<Model> trials;
        if (model.scattered) trials.push_back(without_scattering(model, grid_));
        if (model.sloped) trials.push_back(with_slopes(model, false));
        if (!model.smeared) trials.push_back(with_smearing(model, true, grid_));
        for (std::size_t k = 0; k < count && count > 1; ++k) {
            double alone = 1;  // roughly the share of its squared S/N that no other could take over
            for (std::size_t l = 0; l < count; ++l) {
                if (l != k) alone *= std::pow(1 - std::clamp(best_.overlap(k, l), 0.0, 1.0), 8);
            }
            if (!(alone * square(best_.snr(k)) > 4 * (component_penalty + apart_penalty)) || cost_ > 0)
                trials.push_back(without_component(best_, model, k, grid_));
        }
        return trials;
    }

    bool take_best(const std::vector<Model>& trials) {
        bool taken = false;
        nearly_.clear();
        for (const Model& trial : trials) {
            Solution solution =
                solve(trial, grid_, noise_, choosing_tolerance, cost_ + most_shortfall - penalty(trial));
            const double cost = penalised_cost(solution, grid_, times_);
            if (cost < cost_) {
                best_ = std::move(solution);
                cost_ = cost;
                taken = true;
            } else if (cost < cost_ + most_shortfall && solution.at.cost < best_.at.cost - least_promise) {
                nearly_.emplace(cost, std::move(solution));
            }
        }
        return taken;
    }

    /// Two additions may pay together where neither does alone, as a component and the tail that blurs it do.
    bool take_two_steps() {
        const Solution kept = best_;
        std::multimap<double, Solution> first_steps = std::move(nearly_);
        while (first_steps.size() > most_first_steps) first_steps.erase(std::prev(first_steps.end()));
        for (auto& [cost, first_step] : first_steps) {
            best_ = std::move(first_step);
            if (take_best(additions({}))) return true;
        }
        best_ = kept;
        return false;
    }

    const Grid& fine_;
    Grid grid_;
    int factor_ = 1;
    Interval times_;
    double least_noise_, noise_;
    std::size_t most_;
    Solution best_;
    double cost_ = 0;
    std::multimap<double, Solution> nearly_;  ///< by cost: the latest trials that fell a little short
};

}  // namespace

bool is_sound(const Solution& solution, std::size_t component, const Grid& grid, Interval times) {
    const Model& model = solution.model;
    const Component& c = model.components[component];
    const double row_mhz = grid.rows.front().high_mhz - grid.rows.front().low_mhz;
    const bool in_rows =
        grid.rows.size() < 16 || model.components.size() == 1 || -2 * c.curvature < square(2 * c.band_mhz / row_mhz);
    return solution.snr(component) >= least_component_snr && in_rows && model.width_s(c, grid) < times.length_s() / 2 &&
           times.holds(model.time_s(c, solution.at.mean_mhz[component], grid, grid.dm));
}

ChosenModel choose_model(Model start, const Grid& grid, Interval times, double least_noise, std::size_t most) {
    Chooser chooser(grid, times, least_noise, std::min(most, most_components));
    chooser.improve(std::move(start));
    chooser.try_sharper_dm();
    return chooser.finish();
}

}  // namespace hd::bursts
