// Stochastic gradient descent (Adam) on the cross-entropy, with a pull of each weight towards a prior value.

#include "pipeline/search/score/training.hpp"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "pipeline/base/statistics.hpp"

namespace hd {
namespace {

using Examples = std::vector<const Example*>;
using Layer = ScoreModel::Layer;

/// The real examples have this share of the weight, however many they are. A burst that is passed over costs more than
/// a false candidate that is looked at.
constexpr float real_share = 0.92F;
constexpr std::size_t batch_size = 64;
constexpr std::size_t folds = 5;

struct Schedule {
    int steps;
    float rate;  ///< at first; it falls to nothing
    float pull;  ///< on each weight, for each unit that it is from the prior, beside the mean loss
};

ScoreModel zeroed(ScoreModel model) {
    for (Layer& layer : model.layers) std::ranges::fill(layer.weights, 0);
    return model;
}

class Descent {
public:
    explicit Descent(const ScoreModel& start)
        : model(start), gradient_(zeroed(start)), mean_(gradient_), squares_(gradient_) {}

    /// Adds the gradient of one example's loss, times `weight`.
    void add(const Example& example, float weight) {
        const float score = 1 / (1 + std::exp(-model.log_odds(example.inputs, values_)));
        errors_.assign(1, weight * (score - (example.real ? 1.0F : 0.0F)));
        for (std::size_t l = model.layers.size(); l-- > 0;) {
            const int outputs = model.layers[l].outputs;
            const float* __restrict errors = errors_.data();
            float* __restrict row = gradient_.layers[l].weights.data();
            for (const float value : values_[l]) {
                for (int i = 0; i < outputs; ++i) row[i] += value * errors[i];
                row += outputs;
            }
            for (int i = 0; i < outputs; ++i) row[i] += errors[i];
            if (l == 0) break;
            const float* weights = model.layers[l].weights.data();
            for (float& value : values_[l]) {
                const float flat = 1 - value * value;
                value = flat * std::sqrt(std::max(flat, 0.0F)) *
                        std::transform_reduce(errors, errors + outputs, weights, 0.0F);
                weights += outputs;
            }
            errors_ = values_[l];
        }
    }

    void step(const ScoreModel& prior, float rate, float pull) {
        constexpr float mean_memory = 0.9F, squares_memory = 0.99F;
        unfilled_ *= squares_memory;
        const float scale = rate * std::sqrt(1 - unfilled_);
        for (std::size_t l = 0; l < model.layers.size(); ++l) {
            float* __restrict weights = model.layers[l].weights.data();
            float* __restrict gradient = gradient_.layers[l].weights.data();
            float* __restrict mean = mean_.layers[l].weights.data();
            float* __restrict squares = squares_.layers[l].weights.data();
            const std::vector<float>& usual = prior.layers[l].weights;
            for (std::size_t i = 0; i < usual.size(); ++i) {
                const float slope = gradient[i] + pull * (weights[i] - usual[i]);
                gradient[i] = 0;
                mean[i] += (1 - mean_memory) * (slope - mean[i]);
                squares[i] += (1 - squares_memory) * (slope * slope + 1e-12F - squares[i]);
                weights[i] -= scale * mean[i] / (std::sqrt(squares[i]) + 1e-5F);
            }
        }
    }

    ScoreModel model;

private:
    ScoreModel gradient_, mean_, squares_;
    float unfilled_ = 1;  ///< the share of squares_ that is still its starting value
    std::vector<std::vector<float>> values_;
    std::vector<float> errors_;
};

/// Each batch is half real and half false.
ScoreModel descend(const ScoreModel& start, const ScoreModel& prior, Examples examples, const Schedule& schedule) {
    const auto false_ones = std::ranges::stable_partition(examples, &Example::real);
    const std::span<const Example*> real_ones(examples.begin(), false_ones.begin());
    std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the fit is to be repeatable
    Descent descent(start);
    for (int step = 0; step < schedule.steps; ++step) {
        for (std::size_t i = 0; i < batch_size / 2; ++i) {
            descent.add(*real_ones[random() % real_ones.size()], 2 * real_share / batch_size);
            descent.add(*false_ones.begin()[static_cast<std::ptrdiff_t>(random() % false_ones.size())],
                        2 * (1 - real_share) / batch_size);
        }
        descent.step(prior, schedule.rate * (1 - static_cast<float>(step) / static_cast<float>(schedule.steps)),
                     schedule.pull);
    }
    return descent.model;
}

/// Examples dealt into folds that each have their share of both kinds, and their log-odds by some model.
class Trial {
public:
    explicit Trial(std::span<const Example> examples) : examples_(examples), odds_(examples.size(), NAN) {
        std::array<std::size_t, 2> seen{};
        for (const Example& example : examples) fold_.push_back(seen[example.real ? 1 : 0]++ % folds);
    }

    /// With `folds` for the fold, all of them.
    [[nodiscard]] Examples without(std::size_t fold) const {
        Examples kept;
        for (std::size_t i = 0; i < examples_.size(); ++i) {
            if (fold_[i] != fold) kept.push_back(&examples_[i]);
        }
        return kept;
    }

    void judge(std::size_t fold, const ScoreModel& model) {
        std::vector<std::vector<float>> values;
        for (std::size_t i = 0; i < examples_.size(); ++i) {
            if (fold_[i] == fold) odds_[i] = model.log_odds(examples_[i].inputs, values);
        }
    }

    /// Of those that were judged, as are the next.
    [[nodiscard]] double loss() const {
        const auto mean = [&](bool real) {
            const std::vector<float> own = sorted(real);
            double total = 0;
            for (const double odds : own) total += std::log1p(std::exp(std::min(real ? -odds : odds, 500.0)));
            return total / static_cast<double>(own.size());
        };
        return real_share * mean(true) + (1 - real_share) * mean(false);
    }

    [[nodiscard]] double order() const {
        const std::vector<float> real_ones = sorted(true);
        const std::vector<float> false_ones = sorted(false);
        double above = 0;
        for (const float odds : real_ones) {
            const auto equal = std::ranges::equal_range(false_ones, odds);
            above += static_cast<double>(equal.begin() - false_ones.begin()) + static_cast<double>(equal.size()) / 2;
        }
        return above / static_cast<double>(real_ones.size() * false_ones.size());
    }

private:
    [[nodiscard]] std::vector<float> sorted(bool real) const {
        std::vector<float> own;
        for (std::size_t i = 0; i < examples_.size(); ++i) {
            if (examples_[i].real == real && !std::isnan(odds_[i])) own.push_back(odds_[i]);
        }
        std::ranges::sort(own);
        return own;
    }

    std::span<const Example> examples_;
    std::vector<std::size_t> fold_;
    std::vector<float> odds_;
};

Trial trial_of(const ScoreModel& model, std::span<const Example> examples) {
    Trial trial(examples);
    for (std::size_t fold = 0; fold < folds; ++fold) trial.judge(fold, model);
    return trial;
}

/// Gives the model the same outputs for inputs y as it had for offset + factor * y.
void substitute(ScoreModel& model, std::size_t input, float offset, float factor) {
    Layer& layer = model.layers.front();
    const auto biases = std::span(layer.weights).last(layer.outputs);
    for (std::size_t i = 0; i < biases.size(); ++i) {
        float& weight = layer.weights[input * biases.size() + i];
        biases[i] += weight * offset;
        weight *= factor;
    }
}

Trained move_towards(const ScoreModel& start, std::span<const Example> examples) {
    Trial best = trial_of(start, examples);
    Trained result{start, best.order(), best.order()};
    std::optional<Schedule> chosen;
    // A pull of 1 / (examples * variance) is that of a Gaussian prior on each weight.
    for (const float prior_sigma : {0.03F, 0.1F, 0.3F}) {
        const Schedule schedule{600, 0.1F * prior_sigma,
                                1 / (static_cast<float>(examples.size()) * square(prior_sigma))};
        Trial trial(examples);
        tbb::parallel_for(std::size_t{0}, folds, [&](std::size_t fold) {
            trial.judge(fold, descend(start, start, trial.without(fold), schedule));
        });
        if (!(trial.loss() < best.loss())) continue;
        best = std::move(trial);
        chosen = schedule;
    }
    if (chosen) result.model = descend(start, start, best.without(folds), *chosen);
    result.order_after = best.order();
    return result;
}

}  // namespace

/// The site's inputs are centred and scaled for the fit, as the others are by design.
Trained refit(const ScoreModel& start, std::span<const Example> examples) {
    constexpr float spread = 3, least_sigma = 0.02F;
    ScoreModel model = start;
    std::vector<Example> scaled(examples.begin(), examples.end());
    const auto count = static_cast<float>(scaled.size());
    const std::size_t first = scaled.front().inputs.size() - site_inputs;
    std::array<float, site_inputs> means{};
    std::array<float, site_inputs> units{};
    for (std::size_t i = 0; i < site_inputs; ++i) {
        float variance = square(least_sigma);
        for (const Example& example : scaled) means[i] += example.inputs[first + i] / count;
        for (const Example& example : scaled) variance += square(example.inputs[first + i] - means[i]) / count;
        units[i] = std::sqrt(variance) / spread;
        for (Example& example : scaled) example.inputs[first + i] = (example.inputs[first + i] - means[i]) / units[i];
        substitute(model, first + i, means[i], units[i]);
    }
    Trained result = move_towards(model, scaled);
    for (std::size_t i = 0; i < site_inputs; ++i)
        substitute(result.model, first + i, -means[i] / units[i], 1 / units[i]);
    return result;
}

Trained fit_afresh(const ScoreModel& other, std::span<const Example> given) {
    std::vector<Example> examples(given.begin(), given.end());
    for (Example& example : examples) std::ranges::fill(std::span(example.inputs).last(site_inputs), 0);
    constexpr Schedule schedule{20000, 0.008F, 6e-5F};
    std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the fit is to be repeatable
    ScoreModel start;
    int inputs = static_cast<int>(score_input_names().size());
    for (const int outputs : {32, 16, 1}) {
        Layer& layer = start.layers.emplace_back(inputs, outputs);
        for (int i = 0; i < (inputs + 1) * outputs; ++i) {
            const double even = 2 * static_cast<double>(random()) / std::mt19937::max() - 1;
            layer.weights.push_back(static_cast<float>(even * std::sqrt(2.0 / inputs)));
        }
        inputs = outputs;
    }
    for (int i = 1; i <= site_inputs; ++i) substitute(start, start.layers.front().inputs - i, 0, 0);
    Trial trial(examples);
    trial.judge(0, descend(start, zeroed(start), trial.without(0), schedule));
    return {descend(start, zeroed(start), trial.without(folds), schedule), trial_of(other, given).order(),
            trial.order()};
}

}  // namespace hd
