#include "pipeline/search/score/model.hpp"

#include <spdlog/fmt/fmt.h>
#include <spdlog/fmt/ranges.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "hd/error.hpp"
#include "pipeline/base/io/embed.hpp"
#include "pipeline/base/text/refuse.hpp"

namespace hd {

HODR_EMBED(built_in_weights, HODR_SCORE_WEIGHTS)

namespace {

using Rows = std::vector<std::vector<float>>;

/// Far beyond any that fitting gives, and small enough that no sum overflows.
constexpr float largest_weight = 1e6;

/// However good it looks, a faint pulse shows too little to be sure of. The odds against it are at least the cube of
/// this over its S/N, so that of two flawless pulses the brighter comes first.
constexpr double doubtful_snr = 3.5;

/// The file names its inputs, and any that it lacks has no weight.
Rows in_input_order(const Rows& rows, const std::vector<std::string>& given) {
    if (rows.size() != given.size() + 1) throw ConfigError("its first layer does not fit its inputs");
    const std::vector<std::string> names = score_input_names();
    Rows ordered(names.size(), std::vector<float>(rows.back().size()));
    for (std::size_t i = 0; i < given.size(); ++i) {
        const auto place = std::ranges::find(names, given[i]);
        if (place == names.end()) throw ConfigError(fmt::format("'{}' is no input", input::printable(given[i])));
        ordered[place - names.begin()] = rows[i];
    }
    ordered.push_back(rows.back());
    return ordered;
}

ScoreModel model_of(const nlohmann::json& json) {
    auto layers = json.at("layers").get<std::vector<Rows>>();
    if (layers.empty()) throw ConfigError("it has no layers");
    layers.front() = in_input_order(layers.front(), json.at("inputs").get<std::vector<std::string>>());
    ScoreModel model;
    std::size_t inputs = layers.front().size() - 1;
    for (const Rows& rows : layers) {
        if (rows.size() != inputs + 1) throw ConfigError("its layers do not fit each other");
        const std::size_t outputs = rows.back().size();
        auto& layer = model.layers.emplace_back(static_cast<int>(inputs), static_cast<int>(outputs));
        for (const std::vector<float>& row : rows) {
            if (row.size() != outputs) throw ConfigError("the rows of a layer differ in length");
            if (!std::ranges::all_of(row, [](float weight) { return std::abs(weight) < largest_weight; }))
                throw ConfigError("a weight is too large");
            layer.weights.insert(layer.weights.end(), row.begin(), row.end());
        }
        inputs = outputs;
    }
    if (inputs != 1) throw ConfigError("its last layer has not one output");
    return model;
}

}  // namespace

ScoreModel ScoreModel::load(const std::filesystem::path& file) {
    if (file.empty()) {
        static const ScoreModel built_in = model_of(nlohmann::json::parse(built_in_weights()));
        return built_in;
    }
    const auto refusal = [&](std::string_view why) {
        return ConfigError(
            fmt::format("{} cannot be the score's weights: {}. Give --weights a file from `hodr learn`, "
                        "or '' for the built-in ones.",
                        file.string(), why));
    };
    if (std::error_code unknown; !std::filesystem::is_regular_file(file, unknown))
        throw refusal("there is no such file");
    try {
        return model_of(nlohmann::json::parse(std::ifstream(file)));
    } catch (const nlohmann::json::exception&) {
        throw refusal("it is not JSON with inputs and layers");
    } catch (const ConfigError& error) {
        throw refusal(error.what());
    }
}

std::string ScoreModel::json() const {
    std::vector<std::string> texts;
    for (const Layer& layer : layers) {
        std::vector<std::string> rows;
        for (auto rest = std::span(layer.weights); !rest.empty(); rest = rest.subspan(layer.outputs))
            rows.push_back(fmt::format("[{:.5g}]", fmt::join(rest.first(layer.outputs), ",")));
        texts.push_back(fmt::format("[\n{}\n]", fmt::join(rows, ",\n")));
    }
    return fmt::format("{{\"inputs\": {},\n\"layers\": [{}]}}\n", nlohmann::json(score_input_names()).dump(),
                       fmt::join(texts, ", "));
}

float ScoreModel::log_odds(std::span<const float> inputs, std::vector<std::vector<float>>& values) const {
    values.resize(layers.size() + 1);
    values.front().assign(inputs.begin(), inputs.end());
    for (std::size_t l = 0; l < layers.size(); ++l) {
        const Layer& layer = layers[l];
        values[l + 1].assign(layer.weights.end() - layer.outputs, layer.weights.end());
        float* __restrict out = values[l + 1].data();
        const float* row = layer.weights.data();
        for (const float value : values[l]) {
            for (int i = 0; i < layer.outputs; ++i) out[i] += value * row[i];
            row += layer.outputs;
        }
        if (l + 1 == layers.size()) break;
        for (int i = 0; i < layer.outputs; ++i) out[i] /= std::sqrt(1 + out[i] * out[i]);
    }
    return values.back().front();
}

float ScoreModel::score(const Candidate& candidate) const {
    const std::optional<ScoreInputs> inputs = score_inputs(candidate);
    if (!inputs) return NAN;
    std::vector<std::vector<float>> values;
    const double odds_against = layers.empty() ? 0 : std::exp(-static_cast<double>(log_odds(*inputs, values)));
    return static_cast<float>(1 / (1 + odds_against + std::pow(doubtful_snr / candidate.snr, 3)));
}

}  // namespace hd
