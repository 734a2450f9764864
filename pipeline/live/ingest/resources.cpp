#include "pipeline/live/ingest/resources.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <numeric>

#include "hd/error.hpp"
#include "hd/host_memory.hpp"
#include "kernels/backend.hpp"
#include "pipeline/search/device/choice.hpp"

namespace hd::ingest {
namespace {

/// A GPU gives memory in pages of this size.
constexpr std::int64_t gpu_page_bytes = 2 << 20;

/// What the beams have of the fullest of these GPUs.
std::int64_t room_for_beams(std::span<const Device> gpus) {
    constexpr std::int64_t runtime_bytes = kernels::shared_scratch_bytes + (512 << 20);
    std::int64_t least_free = endless;
    for (const Device gpu : gpus)
        least_free = std::min(least_free, static_cast<std::int64_t>(make_backend(gpu)->free_bytes()));
    return std::max<std::int64_t>(least_free - runtime_bytes, 0);
}

BeamMemory::Bytes bytes_of_beam(const Header& header, const Packing& packing, const Settings& settings,
                                const Forecast::Split& split, bool on_gpu, double buffer_s) {
    const auto bytes_of = [&](double seconds) {
        return packing.bytes(std::llround(seconds / header.tsamp), header.channels());
    };
    // Measuring and cuts read the same spectra.
    const std::int64_t spectra = std::max(split.spectra_bytes, bytes_of(kept_for_cuts_s(header, settings)));
    const std::int64_t host = split.host_bytes + spectra + bytes_of(buffer_s);
    return on_gpu ? BeamMemory::Bytes{split.device_bytes, host} : BeamMemory::Bytes{0, host + split.device_bytes};
}

}  // namespace

std::vector<Device> devices_for(const std::string& device, std::int64_t beams) {
    std::vector<Device> devices = {choose_device(device)};
    if (!devices.front().is_cuda() || device.find(':') != std::string::npos) return devices;
    for (Device next = Device::cuda(devices.front().gpu + 1); std::ssize(devices) < beams && why_unusable(next).empty();
         ++next.gpu) {
        devices.push_back(next);
    }
    return devices;
}

std::vector<Settings> settings_of_beams(const Settings& settings, std::span<const Device> devices, std::int64_t beams) {
    std::vector<Settings> all(beams, settings);
    for (std::size_t i = 0; i < all.size(); ++i) {
        const Device device = devices[i % devices.size()];
        all[i].threads = std::max<std::int64_t>(thread_count(settings) / beams, 1);
        // A stream's blocks are short. Beside a GPU, further threads would only spin, and slow the one that receives.
        constexpr std::int64_t beside_gpu = 4;
        if (device.is_cuda() && settings.threads == 0) all[i].threads = std::min(all[i].threads, beside_gpu);
        all[i].device = device.is_cuda() ? fmt::format("cuda:{}", device.gpu) : "cpu";
    }
    return all;
}

double gpu_share(std::span<const Device> devices, std::int64_t beams) {
    if (!devices.front().is_cuda()) return HUGE_VAL;
    const std::int64_t each = room_for_beams(devices) / kernels::divide_up(beams, std::ssize(devices));
    return static_cast<double>(each - gpu_page_bytes);
}

double longest_sweep_s(const Header& header, const Settings& settings) {
    const auto [low, high] = std::ranges::minmax(header.freq_mhz);
    return settings.dm_max * delay_per_dm(low, high);
}

double kept_for_cuts_s(const Header& header, const Settings& settings) {
    constexpr double prompt_s = 2;
    return longest_sweep_s(header, settings) + prompt_s;
}

BeamMemory beam_memory(const Header& header, const Packing& packing, const Settings& settings, const Forecast& plan,
                       double buffer_s) {
    const bool has_gpu = settings.device != "cpu" && why_unusable(Device::cuda()).empty();
    const bool on_gpu = has_gpu || settings.device.starts_with("cuda");
    const auto bytes_in = [&](const Forecast::Split& split) {
        return bytes_of_beam(header, packing, settings, split, on_gpu, buffer_s);
    };
    BeamMemory memory{bytes_in(plan.splits.front()), bytes_in(plan.splits.back()), {}};
    const std::int64_t host_room = host_memory_bytes();
    if (has_gpu) {
        memory.gpus = devices_for(settings.device, endless);
        const std::int64_t room = room_for_beams(memory.gpus);
        const auto fit_gpus = [&](std::int64_t bytes) {
            return room / (bytes + gpu_page_bytes) * std::ssize(memory.gpus);
        };
        const auto fit = [&](const Forecast::Split& split) {
            return std::min(fit_gpus(split.device_bytes), host_room / bytes_in(split).host);
        };
        memory.crowded = bytes_in(std::ranges::max(plan.splits, {}, fit));
        memory.fit_gpus = fit_gpus(memory.crowded.gpu);
    }
    memory.fit_host = host_room / (on_gpu ? memory.crowded : memory.alone).host;
    return memory;
}

void HostBudget::take(std::size_t beam, const Source& stream, const Settings& settings, const Forecast::Split& split) {
    const std::int64_t wanted =
        bytes_of_beam(stream.header(), stream.packing(), settings, split, settings.device != "cpu", 0).host;
    const std::scoped_lock lock(mutex_);
    taken_[beam] = 0;
    const std::int64_t left = bytes_ - std::reduce(taken_.begin(), taken_.end());
    if (wanted > left) {
        throw MemoryError(
            fmt::format("Too little memory: searching {} needs {} MiB of the host, and {} of its {} MiB are left. Name "
                        "fewer sources, or lower --dm-max. hodr plan --stream says how many beams fit.",
                        stream.header().file, wanted >> 20, left >> 20, bytes_ >> 20));
    }
    taken_[beam] = wanted;
}

std::int64_t HostBudget::spare(std::size_t beam) const {
    const std::scoped_lock lock(mutex_);
    return std::max<std::int64_t>(bytes_ / std::ssize(taken_) - taken_[beam], 0);
}

}  // namespace hd::ingest
