#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "hd/candidate.hpp"
#include "pipeline/survey/identity.hpp"
#include "pipeline/survey/sky.hpp"

namespace hd {

/// Finds the sources that repeat, among the candidates of one or many observations (docs/sources.md).
class Sightings {
public:
    /// Begins the next observation.
    void begin(const Header& header);
    /// Takes its next candidate, accepted or rejected, with any name that a catalogue gives it.
    void add(const Candidate& candidate, const std::string& known);
    /// Takes a whole observation. Both lists are in the order of their ids.
    void add(const Header& header, std::span<const Candidate> candidates, std::span<const Identity> names);

    /// For each observation, its candidates that are named or repeat, in their order.
    [[nodiscard]] std::vector<std::vector<Identity>> identify(double radius_deg) const;

private:
    struct Observation {
        std::optional<Direction> pointing;
        std::size_t target;  ///< without a pointing: the first observation with the same source name
        Epoch start;
    };
    struct Sighting {
        std::size_t observation;
        std::int64_t id;
        double time_s, dm;
        float dm_error, snr;
        const std::string* known;  ///< a key of names_, or null
        bool accepted;
    };

    /// For each sighting, the one that stands for its source.
    [[nodiscard]] std::vector<std::size_t> find_leaders(double radius_deg) const;

    std::vector<Observation> observations_;
    std::vector<Sighting> sightings_;
    std::map<std::string, std::size_t> targets_;
    std::map<std::string, std::size_t> names_;  ///< each with its first accepted sighting, if any
};

/// The entry for candidate `id` among `identities`, which are in order; a blank one if there is none.
Identity identity_of(std::span<const Identity> identities, std::int64_t id);

}  // namespace hd
