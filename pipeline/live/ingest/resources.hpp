#pragma once

// What live beams take of a machine.

#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "hd/device.hpp"
#include "hd/search.hpp"

namespace hd::ingest {

/// The devices that the setting `device` gives to so many beams: the one that it names, or else every GPU that can be
/// used. Throws as choose_device() does.
std::vector<Device> devices_for(const std::string& device, std::int64_t beams);

/// The settings of each beam. They share the threads, and take the devices in turn. None is left with "auto", with
/// which a beam that found its GPU full would move to the CPU, and fall behind there.
std::vector<Settings> settings_of_beams(const Settings& settings, std::span<const Device> devices, std::int64_t beams);

/// The bytes of its GPU that each of so many beams may take; infinite on the CPU.
double gpu_share(std::span<const Device> devices, std::int64_t beams);

/// The seconds that the highest DM searched takes to cross the band.
double longest_sweep_s(const Header& header, const Settings& settings);

/// The seconds of spectra that a beam keeps for the cuts of prompt triggers.
double kept_for_cuts_s(const Header& header, const Settings& settings);

/// One beam's bytes, and the beams that this machine's memory holds.
struct BeamMemory {
    struct Bytes {
        std::int64_t gpu = 0, host = 0;
    };

    Bytes alone;               ///< while the GPU has room
    Bytes crowded;             ///< among the most beams that fit; without a GPU here, the least that it needs of one
    std::vector<Device> gpus;  ///< none if the CPU searches, or if this machine has not the GPU that was asked for
    std::int64_t fit_gpus = 0, fit_host = 0;
};

/// `plan` is the forecast for a stream. `buffer_s` of data may wait for the search.
BeamMemory beam_memory(const Header& header, const Packing& packing, const Settings& settings, const Forecast& plan,
                       double buffer_s);

/// The host's memory, given to the beams that ask first. A beam fills its part only as its longest sweep goes by, so
/// too many of them would start well, and then be killed together. Any thread may call it.
class HostBudget {
public:
    HostBudget(std::int64_t bytes, std::size_t beams) : bytes_(bytes), taken_(beams) {}

    /// Gives a beam what it needs to keep up with `stream`, in place of what it had. Throws MemoryError if too little
    /// is left.
    void take(std::size_t beam, const Source& stream, const Settings& settings, const Forecast::Split& split);
    /// What a beam has not taken of an equal share.
    [[nodiscard]] std::int64_t spare(std::size_t beam) const;

private:
    std::int64_t bytes_;
    mutable std::mutex mutex_;
    std::vector<std::int64_t> taken_;  ///< [beam]
};

}  // namespace hd::ingest
