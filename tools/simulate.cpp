#include "hd/simulate.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <limits>
#include <ranges>

#include "hd/error.hpp"
#include "pipeline/base/settings/words.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/base/time/utc.hpp"
#include "pipeline/input/files/checks.hpp"
#include "pipeline/input/files/flat_source.hpp"
#include "pipeline/input/streams/stream_sender.hpp"
#include "tools/command.hpp"
#include "tools/process.hpp"

namespace hd::cli {
namespace {

struct PulseKey {
    std::string_view name;
    double Pulse::* member;
    std::string_view meaning;
};

constexpr std::array pulse_keys = std::to_array<PulseKey>({
    {"time", &Pulse::time_s, "s, in the highest channel"},
    {"dm", &Pulse::dm, "pc/cm^3"},
    {"width", &Pulse::fwhm_s, "FWHM, s"},
    {"snr", &Pulse::snr, "ideal S/N"},
    {"centre", &Pulse::band_centre_mhz, "of a Gaussian spectrum, MHz"},
    {"band", &Pulse::band_fwhm_mhz, "its FWHM, MHz"},
    {"scattering", &Pulse::scattering_s, "s, at mid-band"},
    {"drift", &Pulse::drift_mhz_per_s, "MHz/s"},
});

Pulse parse_pulse(std::string_view text, double default_time_s) {
    Pulse pulse{.time_s = default_time_s};
    for (const auto part : std::views::split(text, ',')) {
        std::string item = input::lower_case({part.begin(), part.end()});
        std::erase(item, ' ');
        const std::size_t equals = item.find('=');
        const auto* key = std::ranges::find(pulse_keys, item.substr(0, equals), &PulseKey::name);
        if (equals == std::string::npos || key == pulse_keys.end()) {
            throw ConfigError(fmt::format(
                "--pulse {}: cannot read '{}'. Write it like time=2,dm=300,width=0.002,snr=20; --help lists the keys.",
                text, item));
        }
        pulse.*key->member = parse_number(key->name, item.substr(equals + 1));
    }
    return pulse;
}

int count(const Arguments& arguments, const std::string& name, int fallback) {
    const std::int64_t value = arguments.whole(name, fallback);
    if (value < 1 || value > std::numeric_limits<int>::max()) {
        throw ConfigError(fmt::format("--{} {} is out of range. The default is {}.", name, value, fallback));
    }
    return static_cast<int>(value);
}

std::optional<double> optional_within(const Arguments& arguments, const std::string& name, double least, double most) {
    if (!arguments.has(name)) return {};
    const double value = arguments.number(name, 0);
    if (value >= least && value <= most) return value;
    throw ConfigError(fmt::format("--{} is {}, but must be from {} to {}.", name, value, least, most));
}

/// A simulation with the beam and the position that were asked for.
class Pointed final : public input::DescribedSource {
public:
    Pointed(const Arguments& arguments, std::unique_ptr<Source> sky)
        : DescribedSource(point(arguments, sky->header()), sky->packing()), sky_(std::move(sky)) {}

    void read(std::int64_t first, std::int64_t count, std::byte* out) const override { sky_->read(first, count, out); }

private:
    static Header point(const Arguments& arguments, Header header) {
        header.beam = optional_within(arguments, "beam", 0, 1e6) ? static_cast<int>(arguments.whole("beam", 0)) : 0;
        header.ra_deg = optional_within(arguments, "ra", 0, 360);
        header.dec_deg = optional_within(arguments, "dec", -90, 90);
        return header;
    }

    std::unique_ptr<Source> sky_;
};

Simulation simulation_of(const Arguments& arguments) {
    Simulation s;
    s.channels = count(arguments, "channels", s.channels);
    s.fch1 = arguments.number("fch1", s.fch1);
    s.foff = arguments.number("foff", s.foff);
    s.tsamp = arguments.number("tsamp", s.tsamp);
    s.seconds = arguments.number("seconds", s.seconds);
    s.bits = count(arguments, "bits", s.bits);
    s.seed = static_cast<std::uint64_t>(arguments.whole("seed", static_cast<std::int64_t>(s.seed)));
    if (const auto mjd = optional_within(arguments, "mjd", 0, 1e6)) s.start = input::start_at("--mjd", *mjd);
    for (const std::string& text : arguments.list("pulse")) s.pulses.push_back(parse_pulse(text, s.seconds / 2));
    return s;
}

/// The next whole second by the clock, so that beams which are started together agree.
Epoch next_second() { return epoch_of(std::chrono::ceil<std::chrono::seconds>(std::chrono::system_clock::now())); }

int send_simulation(const Arguments& arguments, Simulation s) {
    const std::string& name = arguments.text("output");
    const bool real_time = arguments.has("real-time");
    if (real_time && arguments.has("mjd"))
        throw ConfigError("--real-time takes the time from the clock. Leave out --mjd.");
    const std::int64_t observations = arguments.whole("observations", 1);
    if (observations < 0) throw ConfigError("--observations is negative. Give a count, or 0 for no end.");
    prepare_to_serve();
    stream::StreamSender sender(name);
    for (std::int64_t sent = 0; observations == 0 || sent < observations; ++sent, ++s.seed) {
        sender.open();
        if (real_time) s.start = next_second();
        const Pointed source(arguments, simulate(s));
        if (sender.send(source, real_time)) {
            spdlog::info("Sent {:.6g} s to {}.", source.header().seconds(), name);
        } else if (name == "-" || sent + 1 == observations) {
            throw OutputError(name + ": the reader went away before the end.");
        }
        s.start.seconds += source.header().seconds();
    }
    return status_done;
}

int simulate_output(const Arguments& arguments) {
    if (!arguments.operands.empty()) {
        throw ConfigError(
            fmt::format("simulate reads no file. To write one, use -o {}.", arguments.operands.front().string()));
    }
    const std::filesystem::path path = arguments.text("output");
    const Simulation s = simulation_of(arguments);
    const Pointed source(arguments, simulate(s));
    if (stream::StreamSender::takes(path)) return send_simulation(arguments, s);
    if (arguments.has("real-time") || arguments.has("observations")) {
        throw ConfigError("--real-time and --observations are for streams. Use -o -, a named pipe or tcp://HOST:PORT.");
    }
    if (std::error_code ignored; !arguments.has("overwrite") && std::filesystem::exists(path, ignored)) {
        throw OutputError(
            fmt::format("{} exists. Choose another name, or replace it with --overwrite.", path.string()));
    }
    write_sigproc(source, path);
    spdlog::info("Wrote {}: {:.6g} s, {} channels, {} {}.", path.string(), source.header().seconds(), s.channels,
                 s.pulses.size(), s.pulses.size() == 1 ? "pulse" : "pulses");
    return status_done;
}

Command simulate_command() {
    const Simulation s;
    const auto with_default = [](std::string_view help, auto value) {
        return fmt::format("{} (default: {})", help, value);
    };
    std::string pulse_help = "add a pulse, such as time=2,dm=300,width=0.002,snr=20 (may be repeated). Keys:";
    for (const PulseKey& key : pulse_keys) pulse_help += fmt::format("\n  {:<12}{}", key.name, key.meaning);
    return {.name = "simulate",
            .usage = "-o FILE [options]",
            .summary = "write a filterbank of noise and pulses",
            .options = {{"output,o", "file",
                         "the SIGPROC file to write; or -, a named pipe, or tcp://HOST:PORT to serve (required)"},
                        {"overwrite", "", "replace the file if it exists"},
                        {"pulse", "key=value,...", pulse_help, true},
                        {"seconds", "s", with_default("length", s.seconds)},
                        {"channels", "count", with_default("channels", s.channels)},
                        {"fch1", "MHz", with_default("centre of the first channel", s.fch1)},
                        {"foff", "MHz", with_default("step to the next channel", s.foff)},
                        {"tsamp", "s", with_default("sample time", s.tsamp)},
                        {"bits", "1|2|4|8|16|32", with_default("bits in a value", s.bits)},
                        {"seed", "number", with_default("of the noise", s.seed)},
                        {"mjd", "day", with_default("of the first sample", s.start.mjd)},
                        {"beam", "number", "for the header (default: 0)"},
                        {"ra", "degrees", "for the header (default: none)"},
                        {"dec", "degrees", "for the header (default: none)"},
                        {"real-time", "", "send a stream as a telescope would, from the next whole second"},
                        {"observations", "count", "to send, each with fresh noise; 0 is no end (default: 1)"}},
            .run = simulate_output};
}

const Listed simulate_listed(120, simulate_command);

}  // namespace
}  // namespace hd::cli
