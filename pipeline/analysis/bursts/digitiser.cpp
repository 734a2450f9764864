#include "pipeline/analysis/bursts/digitiser.hpp"

#include <cmath>
#include <numeric>

#include "pipeline/base/statistics.hpp"
#include "pipeline/input/simulate/noise.hpp"

namespace hd::bursts {
namespace {

/// In deviations of one sample. Even one bit takes under 1 % off a pulse that peaks here.
constexpr float least_bent = 0.25F;
/// Two fits are alike if they differ by less chi-squared.
constexpr double settled_cost = 0.5;
/// A solution within this much of the best shows well enough where a burst is bright.
constexpr double rough_cost = 20;
constexpr int most_newton_steps = 50, most_choices = 7;

/// The first derivative of a sample's log likelihood by the model, and minus the second.
struct Pull {
    double score, weight;
};

/// For a standard normal that is known to lie between two values.
Pull pull_between(double low, double high) {
    if (low + high > 0) {  // the chances keep their digits in the lower tail
        const Pull mirrored = pull_between(-high, -low);
        return {-mirrored.score, mirrored.weight};
    }
    constexpr double far = 30;
    if (high < -far) return {high, 1};
    low = std::max(low, -2 * far);
    high = std::min(high, 2 * far);
    const double chance = (normal_below(high) - normal_below(low)) * std::sqrt(2 * std::numbers::pi);
    const double at_low = std::exp(-low * low / 2) / chance, at_high = std::exp(-high * high / 2) / chance;
    return {at_low - at_high, square(at_low - at_high) + high * at_high - low * at_low};
}

}  // namespace

int digitised_bits(const Source& source) {
    if (source.packing() != Packing{}) return source.packing().bits;
    constexpr std::int64_t values = 1 << 16;
    const std::int64_t samples = source.header().samples - source.first(), channels = source.header().channels();
    std::vector<std::byte> bytes(std::min(samples, values / channels + 8) * channels);
    source.read(source.first(), std::ssize(bytes) / channels, bytes.data());
    const auto most = static_cast<int>(std::ranges::max(bytes));
    return most == 1 ? 1 : most == 3 ? 2 : most == 15 ? 4 : 8;
}

double digitising_efficiency(int bits) { return bits == 1 ? 0.798 : bits == 2 ? 0.939 : bits == 4 ? 0.994 : 1; }

/// Calls `visit(channel, column, bin, level, value)` for each product of each sample that is not missing.
void Digitiser::each_level(const auto& bins_of, const auto& visit) const {
    const Packing& packing = source_.packing();
    const std::uint32_t sign = packing.kind == SampleKind::signed_integer ? 1U << (packing.bits - 1) : 0;
    window_.each_sample(source_, bins_of, [&](const kernels::Spectra& spectra, int t, std::size_t c, int bin) {
        if (std::isnan(window_.values(c)[bin])) return;
        const int number = window_.channels[c].number;
        for (int product = 0; product < packing.summed; ++product) {
            const std::uint32_t code = kernels::packed_code(spectra.data, packing.bits, packing.big_endian,
                                                            spectra.index(t, product) + number);
            std::uint32_t level = std::min(code ^ sign, top());
            float value = kernels::decode(code, packing.bits, packing.kind);
            if (packing.row_samples != 0) {
                const float* scale = spectra.scales_of(t) + std::ptrdiff_t{product} * spectra.channels + number;
                value = value * scale[0] + scale[std::ptrdiff_t{packing.summed} * spectra.channels];
                if (scale[0] < 0) level = top() - level;
            }
            visit(c, c * packing.summed + product, bin, level, value);
        }
    });
}

std::vector<std::size_t> Digitiser::rows_of_channels() const {
    std::vector<std::size_t> rows;
    for (std::size_t r = 0; r < grid_.rows.size(); ++r) rows.insert(rows.end(), grid_.rows[r].channels, r);
    return rows;
}

/// For each row, from the first to the last bin in which the digitiser may bend the model.
std::vector<Digitiser::Bins> Digitiser::bright_bins(const Rendering& rendering) const {
    std::vector<Bins> bright(grid_.rows.size());
    for (std::size_t r = 0; r < bright.size(); ++r) {
        for (int bin = 0; bin < grid_.bins; ++bin) {
            if (rendering.model[r * grid_.bins + bin] > least_bent)
                bright[r] = {bright[r].second > 0 ? bright[r].first : bin, bin + 1};
        }
    }
    return bright;
}

bool Digitiser::cuts_off(const Solution& solution) const {
    if (bits_ == 32) return false;
    const std::vector<Bins> bright = bright_bins(render(solution.model, grid_, solution.at.rows));
    if (bits_ <= 2) return std::ranges::any_of(bright, [](const Bins& own) { return own.second > 0; });
    const std::vector<std::size_t> row_of = rows_of_channels();
    bool reached = false;
    each_level([&](std::size_t c) { return bright[row_of[c]]; },
               [&](std::size_t, std::size_t, int, std::uint32_t level, float) { reached |= level == top(); });
    return reached;
}

bool Digitiser::cuts_off(const Model& start, double noise) const {
    return bits_ < 32 && cuts_off(solve(start, grid_, noise, rough_cost));
}

void Digitiser::measure_levels(Interval signal) {
    struct Tally {
        double count = 0, sum = 0, squares = 0;
        std::array<double, 16> levels{};
    };
    std::vector<Tally> tallies(window_.channels.size() * source_.packing().summed);
    for (const Bins& side :
         {Bins(0, window_.bin_at(signal.first_s)), Bins(window_.bin_at(signal.end_s), window_.bins)}) {
        each_level([&](std::size_t /*channel*/) { return side; },
                   [&](std::size_t, std::size_t column, int, std::uint32_t level, double value) {
                       Tally& own = tallies[column];
                       own.count += 1;
                       own.sum += value;
                       own.squares += value * value;
                       if (is_coarse()) own.levels[level] += 1;
                   });
    }
    columns_.clear();
    for (const Tally& own : tallies) {
        const double mean = own.sum / own.count;
        Column& column = columns_.emplace_back(mean, std::sqrt((own.squares - own.sum * mean) / (own.count - 2.5)));
        if (!is_coarse()) continue;
        // Half a count more for each level keeps the thresholds apart, and finite.
        column.thresholds = {-HUGE_VALF};
        double under = 0;
        for (std::uint32_t level = 0; level < top(); ++level)
            column.thresholds.push_back(
                normal_quantile((under += own.levels[level] + 0.5) / (own.count + (top() + 1) / 2.0)));
        column.thresholds.push_back(HUGE_VALF);
    }
    channel_rows_ = Grid(window_, 1).rows;
}

/// The grid whose least squares have the slope and the curvature that the likelihood has at this solution.
Grid Digitiser::linearised(const Solution& solution) const {
    const Model& model = solution.model;
    const Rendering rendering = render(model, grid_, solution.at.rows);
    const std::vector<Bins> bright = bright_bins(rendering);
    const std::vector<std::size_t> row_of = rows_of_channels();
    std::vector<std::vector<double>> expected(row_of.size());  // [channel][bin - its first bright one]
    Profile profile;
    for (std::size_t c = 0; c < row_of.size(); ++c) {
        const auto [first, end] = bright[row_of[c]];
        expected[c].resize(end - first);
        for (std::size_t k = 0; k < model.components.size() && first < end; ++k) {
            profile.compute(model.shape(model.components[k], grid_, channel_rows_[c]), grid_.bin_s, grid_.bins);
            const double area = solution.at.rows[row_of[c]].gain(model.modulation) *
                                model.components[k].area(grid_.rows[row_of[c]].freq_mhz);
            for (int bin = std::max(first, profile.first); bin < std::min(end, profile.end); ++bin)
                expected[c][bin - first] += area * profile.value[bin - profile.first];
        }
    }
    const double unit = digitising_efficiency(bits_) * std::sqrt(source_.packing().summed);  // a product's deviation
    std::vector<Pull> sums(grid_.values.size());
    each_level([&](std::size_t c) { return bright[row_of[c]]; },
               [&](std::size_t c, std::size_t column, int bin, std::uint32_t level, double value) {
                   const Column& noise = columns_[column];
                   if (!(noise.deviation > 0)) return;
                   const double own = expected[c][bin - bright[row_of[c]].first] / unit;
                   const double excess = (value - noise.mean) / noise.deviation - own;
                   const Pull pull =
                       is_coarse()      ? pull_between(noise.thresholds[level] - own, noise.thresholds[level + 1] - own)
                       : level == top() ? pull_between(excess, HUGE_VAL)
                                        : Pull{excess, 1};
                   Pull& sum = sums[row_of[c] * grid_.bins + bin];
                   sum = {sum.score + pull.score / unit, sum.weight + pull.weight / square(unit)};
               });

    Grid out(window_, grid_.row_channels, false);
    out.may_bin = false;
    for (std::size_t r = 0; r < out.rows.size(); ++r) {
        for (std::size_t i = r * out.bins + bright[r].first; i < r * out.bins + bright[r].second; ++i) {
            const bool tells = sums[i].weight > 1e-4;
            out.values[i] = tells ? rendering.model[i] + static_cast<float>(sums[i].score / sums[i].weight) : 0;
            out.weights[i] = tells ? static_cast<float>(sums[i].weight) : 0;
        }
        out.centre(r);
    }
    return out;
}

Solution Digitiser::settle(Solution solution, double noise) const {
    for (int step = 0; step < most_newton_steps; ++step) {
        const Grid grid = linearised(solution);
        const double before = evaluate(solution.model, grid, noise).cost;
        solution = solve(solution.model, grid, noise, settled_cost / 4);
        if (before - evaluate(solution.model, grid, noise).cost < settled_cost) break;
    }
    return solution;
}

ChosenModel Digitiser::choose(Model start, Interval signal, Interval times, double least_noise) {
    measure_levels(signal);
    Evaluation at = evaluate(start, grid_, least_noise);
    Solution solution{std::move(start), std::move(at)};
    for (int round = 1;; ++round) {
        solution = settle(std::move(solution), least_noise);
        const Grid grid = linearised(solution);
        // The grid holds only near this solution. Many more components would be fitted to its errors.
        ChosenModel chosen =
            choose_model(solution.model, grid, times, least_noise, 2 * solution.model.components.size() + 1);
        const double gained = evaluate(solution.model, grid, chosen.noise).cost -
                              evaluate(chosen.solution.model, grid, chosen.noise).cost;
        if (round == most_choices || std::abs(gained) < 2 * settled_cost) return chosen;
        solution = std::move(chosen.solution);
    }
}

std::vector<double> Digitiser::shortfall(const Solution& solution) const {
    const Rendering rendering = render(solution.model, grid_, solution.at.rows);
    const std::vector<Bins> bright = bright_bins(rendering);
    const std::vector<std::size_t> row_of = rows_of_channels();
    std::vector<double> sums(grid_.bins);
    for (std::size_t c = 0; c < row_of.size(); ++c) {
        for (int bin = bright[row_of[c]].first; bin < bright[row_of[c]].second; ++bin) {
            const float value = window_.values(c)[bin];
            if (!std::isnan(value)) sums[bin] += rendering.model[row_of[c] * grid_.bins + bin] - value;
        }
    }
    return sums;
}

}  // namespace hd::bursts
