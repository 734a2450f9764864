#pragma once

#include <array>
#include <span>
#include <vector>

#include "pipeline/search/condition/stretch.hpp"
#include "pipeline/search/measure/host_levels.hpp"
#include "pipeline/search/measure/picture.hpp"

namespace hd {

/// Collects pictures to cut from the pyramid, and makes them all at once.
class Cutter {
public:
    /// Where they are cut from. A level must hold the valid samples of its frames.
    struct Data {
        kernels::Backend& backend;
        const Pyramid& pyramid;
        const HostLevels& host;
        Stretch stretch;
    };

    /// `delay` is the band's, on the device.
    Cutter(const Band& band, const double* delay) : band_(band), delay_(delay) {}

    /// Returns the picture's number.
    int add(const Frame& frame, const Data& data);
    void fetch(const Data& data);

    /// [row][bin]
    [[nodiscard]] std::span<const kernels::CutSums> operator[](int picture) const;

    [[nodiscard]] std::int64_t cells() const { return cells_[0] + cells_[1]; }
    void clear();

private:
    struct Ordered {
        kernels::Cut cut;
        int level;
        bool on_host;
    };

    const Band& band_;
    const double* delay_;
    std::vector<Ordered> ordered_;
    std::array<std::int64_t, 2> cells_{};  ///< [on_host]
    std::span<const kernels::CutSums> device_sums_;
    std::vector<kernels::CutSums> host_sums_;
};

/// Cuts a picture from the spectra as they came, for a resolution at which the pyramid does not keep the whole sweep.
/// Each channel is scaled by its own noise there. Nothing is cleaned, but rows for which `use` is false are left out.
std::vector<kernels::CutSums> cut_from_source(const Frame& frame, const Stretch& stretch, const Band& band,
                                              const std::vector<bool>& use);

}  // namespace hd
