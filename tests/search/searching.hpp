#pragma once

// Searching simulated observations, on every device that the machine has.

#include <catch2/catch_test_macros.hpp>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "hd/search.hpp"
#include "hd/simulate.hpp"

namespace hd::test {

/// What a search gave.
struct Found {
    std::vector<Candidate> accepted, rejected;
    std::vector<Candidate> alerts;
    std::vector<double> alerted_s;  ///< [alert]: how much of the stream its thread had awaited by then
    std::vector<MaskedRegion> masks;
    Summary summary;
    double top_mhz = 0;

    /// The accepted candidates, for messages.
    [[nodiscard]] std::string text() const;
    /// Every number of every candidate and mask, exactly.
    [[nodiscard]] std::string fingerprint() const;
    /// The accepted candidate that is `pulse`. Fails the test unless there is exactly one.
    [[nodiscard]] Candidate the(const Pulse& pulse) const;
    [[nodiscard]] int count(const Pulse& pulse) const;
};

/// Presents a source as a stream that has just what is awaited, and throws if it is read outside what it would hold.
std::unique_ptr<Source> as_stream(const Source& source);

Found search(Searcher& searcher, const Source& source);
Found search_on(const std::string& device, const Source& source, Settings settings);
/// Searches on the CPU. Where there is a GPU it searches on that too, and checks that the candidates are the same.
Found search(const Source& source, const Settings& settings);
Found search(const Simulation& simulation, const Settings& settings);

/// 256 channels over 1200-1500 MHz, 256 microseconds, 8 bits. DM 500 sweeps it in half a second.
Simulation l_band(double seconds, std::vector<Pulse> pulses = {}, std::uint64_t seed = 1);
Settings to_dm(double dm_max);

/// Has `change(sample, channel, value)` alter every value of a simulation, in units of the noise.
void alter(Simulation& simulation, std::function<void(std::int64_t, int, float&)> change);

/// Fourteen seconds with five unlike pulses up to DM 900, and five kinds of interference.
Simulation busy_sky();

/// A number in [0, 1) that depends only on its arguments.
double uniform(std::uint64_t a, std::uint64_t b = 0);

}  // namespace hd::test
