#pragma once

#include <span>

#include "pipeline/search/score/model.hpp"

namespace hd {

/// A candidate whose nature is known.
struct Example {
    ScoreInputs inputs;
    bool real = false;
};

/// A new model, and the chance that it ranks a real candidate above a false one.
struct Trained {
    ScoreModel model;
    double order_before = 0;  ///< with the model that it started from
    double order_after = 0;   ///< on examples that were left out of a fit like its own
};

/// Examples of each kind that a fit needs.
inline constexpr int least_examples = 5;

/// Moves `start` towards the examples, as far as that helps with others that are held back. So few examples leave most
/// of what it knew. The same examples give the same model.
Trained refit(const ScoreModel& start, std::span<const Example> examples);

/// Fits a model for any site to the examples alone, of which it takes many thousands. `other` serves only for
/// order_before.
Trained fit_afresh(const ScoreModel& other, std::span<const Example> given);

}  // namespace hd
