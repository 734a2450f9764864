#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "hd/candidate.hpp"
#include "hd/settings.hpp"
#include "pipeline/results/astrometry/sky.hpp"

namespace hd {

struct KnownSource {
    std::string name;
    Direction position{};
    double dm = 0;
    double radius_deg = 0;  ///< within which it may be seen; 0 leaves that to the settings
};

/// The sources with a position and a DM in a psrcat database or a table (docs/sources.md). Throws InputError.
std::vector<KnownSource> read_catalogue(const std::filesystem::path& path);

/// The sources of all the files. The last catalogue is kept while its files are unchanged. Any thread may call this.
std::shared_ptr<const std::vector<KnownSource>> load_catalogue(std::span<const std::string> files);

/// From now on, load_catalogue() only logs a fault in files that it has read well before, and returns what they held.
void outlast_catalogue_faults();

/// The known sources that one observation may see.
class KnownSources {
public:
    KnownSources(const Header& header, const Settings& settings);

    /// That of the nearest in DM and position, of those that match in both; else empty.
    [[nodiscard]] std::string name(const Candidate& candidate) const;

private:
    struct Nearby {
        std::string name;
        double dm;
        double offset;  ///< from the pointing, as a share of its radius
    };
    double span_mhz_;
    std::vector<Nearby> nearby_;
};

}  // namespace hd
