#pragma once

// The options that choose among candidates alike in several commands.

#include "hd/candidate.hpp"
#include "pipeline/results/tables/chosen_ids.hpp"
#include "tools/command.hpp"

namespace hd::cli {

inline Option by_option(const std::string& chooser) {
    return {"by", "snr|score", "what " + chooser + " goes by (default: snr)"};
}

inline Option hide_known_option(const std::string& where = "") {
    return {"hide-known", "", "leave out the catalogue's sources" + where};
}

inline Option id_option(const std::string& what) {
    return {"id", "[name:]id,...",
            what + ", accepted or rejected: of the observation with that folder or file, or of each (may be repeated)",
            true};
}

inline Ranking ranking_of(const Arguments& arguments) {
    return arguments.has("by") ? parse_ranking(arguments.text("by")) : Ranking::snr;
}

}  // namespace hd::cli
