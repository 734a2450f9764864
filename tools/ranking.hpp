#pragma once

// The options that choose among candidates alike in several commands.

#include "hd/candidate.hpp"
#include "hd/error.hpp"
#include "pipeline/base/text/text.hpp"
#include "tools/command.hpp"

namespace hd::cli {

inline Option by_option(const std::string& chooser) {
    return {"by", "snr|score", "what " + chooser + " goes by (default: snr)"};
}

inline Option hide_known_option(const std::string& where = "") {
    return {"hide-known", "", "leave out the catalogue's sources" + where};
}

inline Ranking ranking_of(const Arguments& arguments) {
    const std::string word = arguments.has("by") ? input::lower_case(arguments.text("by")) : "snr";
    if (word != "snr" && word != "score") throw ConfigError("--by = '" + word + "' is not a choice. Use snr or score.");
    return word == "snr" ? Ranking::snr : Ranking::score;
}

}  // namespace hd::cli
