#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hd/candidate.hpp"

namespace hd {

/// A candidate's evidence as the model takes it: numbers of about 1, which do not depend on the telescope.
using ScoreInputs = std::vector<float>;
/// The last few do: they say where its band is. Only a model that was refitted to a site gives them any weight.
inline constexpr int site_inputs = 2;

/// Nothing if the candidate lacks some of the evidence.
std::optional<ScoreInputs> score_inputs(const Candidate& candidate);
std::vector<std::string> score_input_names();

/// A small neural network that turns a candidate's evidence into its score.
struct ScoreModel {
    struct Layer {
        int inputs = 0, outputs = 0;
        std::vector<float> weights;  ///< [inputs + 1][outputs]; the last row is the biases
    };
    /// The last has one output. Those of the others are squashed to between -1 and 1.
    std::vector<Layer> layers;

    /// From a file that json() has written, or with no name the built-in one. Throws ConfigError.
    static ScoreModel load(const std::filesystem::path& file);
    [[nodiscard]] std::string json() const;

    /// NaN if the candidate lacks some of the evidence. Without layers, it goes by the S/N alone.
    [[nodiscard]] float score(const Candidate& candidate) const;
    /// The logarithm of the odds that it is real. `values` is given the inputs and each layer's outputs.
    float log_odds(std::span<const float> inputs, std::vector<std::vector<float>>& values) const;
};

}  // namespace hd
