#pragma once

#include <memory>
#include <span>

#include "hd/device.hpp"
#include "hd/search.hpp"
#include "pipeline/search/clean/cleaner.hpp"
#include "pipeline/search/condition/conditioner.hpp"
#include "pipeline/search/dedisperse/dedisperser.hpp"
#include "pipeline/search/journal.hpp"
#include "pipeline/search/measure/measurer.hpp"

namespace hd {

/// The stages of a search, with their memory. It can search any number of observations that fit its plan and sizes.
///
/// The front takes a block from packed spectra to clean rows, the middle from those to hits, and the back groups,
/// measures and sifts. Given threads, the three work on successive blocks of a file at once.
class Engine {
public:
    /// One device's queue for each of the three.
    struct Lanes {
        std::shared_ptr<kernels::Backend> front, middle, back;
    };

    /// `plan` must outlive it. On an arena without a backend it serves only to count memory.
    Engine(const Plan& plan, const Sizes& sizes, int threads, Lanes lanes, Arena arena);

    /// `mask` is the user's. `journal` may be null. With Duty::alerts, only the sink's alert() is called.
    Summary search(Stretch stretch, std::span<const MaskedRegion> mask, Device device, Sink& sink, Journal* journal);

    /// Measures `groups` as a search would, without searching. It reads no further than the last of them needs.
    void measure(Stretch stretch, std::span<const MaskedRegion> mask, std::vector<Group> groups, const Measured& take);

    [[nodiscard]] const Sizes& sizes() const { return sizes_; }
    [[nodiscard]] std::size_t device_bytes() const { return arena_.used(); }
    [[nodiscard]] std::int64_t host_bytes() const { return conditioner_.host_bytes(); }

private:
    class Front;

    [[nodiscard]] Pyramid make_channels();

    const Plan& plan_;
    Sizes sizes_;
    int in_flight_;  ///< blocks
    Lanes lanes_;
    Arena arena_;
    Conditioner conditioner_;
    Cleaner cleaner_;
    Dedisperser dedisperser_;
    Measurer measurer_, alert_measurer_;
    Pyramid channels_;
};

}  // namespace hd
