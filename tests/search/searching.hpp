#pragma once

// Searching simulated observations.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "hd/search.hpp"
#include "hd/simulate.hpp"
#include "tests/support/devices.hpp"

/// A test whose calls of search() run on the CPU, and in a second case on the GPU as well.
#define SEARCH_TEST(name) HODR_SEARCH_CASES(name, INTERNAL_CATCH_UNIQUE_NAME(searching_))
#define HODR_SEARCH_CASES(name, body)                                 \
    static void body();                                               \
    HODR_DEVICE_CASES(name, INTERNAL_CATCH_UNIQUE_NAME(on_device_)) { \
        hd::test::compares_gpu = device.is_cuda();                    \
        body();                                                       \
    }                                                                 \
    static void body()

namespace hd::test {

inline bool compares_gpu = false;

/// What a search gave.
struct Found {
    std::vector<Candidate> accepted, rejected;
    std::vector<Candidate> alerts, withdrawn, early;
    std::vector<double> alerted_s;  ///< [alert]: how much of the stream its thread had awaited by then
    std::vector<double> early_s;    ///< [early]: likewise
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

/// Presents a source as a stream that has just what is awaited, unless it `surges`, and throws if it is read outside
/// what it would hold.
std::unique_ptr<Source> as_stream(const Source& source, bool surges = false);

Found search(Searcher& searcher, const Source& source);
Found search_on(const std::string& device, const Source& source, Settings settings);
/// Searches on the CPU. With `compares_gpu` it searches on that too, and checks that the candidates are the same.
Found search(const Source& source, const Settings& settings);
Found search(const Simulation& simulation, const Settings& settings);

/// 256 channels over 1200-1500 MHz, 256 microseconds, 8 bits. DM 500 sweeps it in half a second.
Simulation l_band(double seconds, std::vector<Pulse> pulses = {}, std::uint64_t seed = 1);
Settings to_dm(double dm_max);

/// Has `change(sample, channel, value)` alter every value of a simulation, in units of the noise, after any earlier
/// change.
void alter(Simulation& simulation, std::function<void(std::int64_t, int, float&)> change);

/// Adds a pulse that is not smeared within its channels, as after coherent dedispersion. It keeps any earlier change.
void add_unsmeared(Simulation& simulation, const Pulse& pulse);

/// Fourteen seconds with five unlike pulses up to DM 900, and six kinds of interference.
Simulation busy_sky();

/// Another source's header and packing, with spectra from a function.
class Altered : public Source {
public:
    using Read = std::function<void(std::int64_t, std::int64_t, std::byte*)>;

    Altered(Header header, Packing packing, Read read)
        : header_(std::move(header)), packing_(packing), read_(std::move(read)) {}
    [[nodiscard]] const Header& header() const override { return header_; }
    [[nodiscard]] const Packing& packing() const override { return packing_; }
    void read(std::int64_t first, std::int64_t count, std::byte* out) const override { read_(first, count, out); }

private:
    Header header_;
    Packing packing_;
    Read read_;
};

/// A number in [0, 1) that depends only on its arguments.
double uniform(std::uint64_t a, std::uint64_t b = 0);

}  // namespace hd::test
