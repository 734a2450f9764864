#include "pipeline/results/export/voevent.hpp"

#include <spdlog/fmt/chrono.h>
#include <spdlog/fmt/fmt.h>
#include <algorithm>
#include <array>
#include <boost/nowide/utf/convert.hpp>
#include <cmath>
#include <pugixml.hpp>
#include <sstream>

#include "hd/error.hpp"
#include "hd/version.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/base/time/utc.hpp"
#include "pipeline/results/astrometry/galaxy.hpp"
#include "pipeline/results/astrometry/sky.hpp"
#include "pipeline/results/tables/tables.hpp"

namespace hd {
namespace {

using Node = pugi::xml_node;

struct TextKey {
    std::string_view name;
    std::string VoeventOptions::* member;
};
constexpr auto text_keys = std::to_array<TextKey>({{"role", &VoeventOptions::role},
                                                   {"ivorn", &VoeventOptions::ivorn},
                                                   {"contact_name", &VoeventOptions::contact_name},
                                                   {"contact_email", &VoeventOptions::contact_email},
                                                   {"observatory", &VoeventOptions::observatory},
                                                   {"backend", &VoeventOptions::backend}});

struct NumberKey {
    std::string_view name;
    std::optional<double> VoeventOptions::* member;
    double min, max;
    bool whole = false;
};
constexpr auto number_keys = std::to_array<NumberKey>({{"beam_major", &VoeventOptions::beam_major, 0, 10800},
                                                       {"beam_minor", &VoeventOptions::beam_minor, 0, 10800},
                                                       {"beam_angle", &VoeventOptions::beam_angle, -360, 360},
                                                       {"position_error", &VoeventOptions::position_error, 0, 180},
                                                       {"npol", &VoeventOptions::npol, 1, 2, true},
                                                       {"bits", &VoeventOptions::bits, 1, 64, true},
                                                       {"gain", &VoeventOptions::gain, 1e-9, 1e4},
                                                       {"tsys", &VoeventOptions::tsys, 1e-3, 1e9},
                                                       {"importance", &VoeventOptions::importance, 0, 1}});

constexpr std::string_view scheme = "ivo://";
/// The schema demands an IVORN even of a test. Nobody can register a name under .invalid.
constexpr std::string_view nobody = "ivo://hodr.invalid/test";

/// As IVOA Identifiers 2.0 has it, and brokers check: an authority of three characters or more, which begins with a
/// letter or digit, and a path with no empty, "." or ".." part.
bool is_ivorn(std::string_view text) {
    if (!text.starts_with(scheme) || text.ends_with('/')) return false;
    text.remove_prefix(scheme.size());
    const auto is_plain = [](char c) { return input::is_letter(c) || input::is_digit(c); };
    const auto allowed = [&](char c) {
        return is_plain(c) || std::string_view("-._~/").find(c) != std::string_view::npos;
    };
    const auto parts = input::words(text, "/");
    return std::ranges::all_of(text, allowed) && parts.size() >= 2 && is_plain(text.front()) && parts[0].size() >= 3 &&
           text.find("//") == std::string_view::npos &&
           std::ranges::none_of(parts, [](std::string_view part) { return part == "." || part == ".."; });
}

void assign(VoeventOptions& options, std::string_view item) {
    const std::size_t equals = std::min(item.find('='), item.size());
    std::string key = input::lower_case(input::trim(item.substr(0, equals)));
    std::ranges::replace(key, '-', '_');
    const std::string_view value = input::trim(item.substr(std::min(equals + 1, item.size())));
    const auto* const text = std::ranges::find(text_keys, key, &TextKey::name);
    const auto* const number = std::ranges::find(number_keys, key, &NumberKey::name);
    if (text != text_keys.end() && !value.empty()) {
        options.*text->member = key == "role" ? input::lower_case(value) : std::string(value);
    } else if (number != number_keys.end()) {
        options.*number->member = input::to_number(value);
        if (!(options.*number->member)) {
            throw ConfigError(
                fmt::format("The VOEvent's {} = '{}' is not a number. Give it without a unit.", key, value));
        }
    } else {
        std::string keys;
        for (const TextKey& known : text_keys) keys.append(" ").append(known.name);
        for (const NumberKey& known : number_keys) keys.append(" ").append(known.name);
        throw ConfigError(
            fmt::format("'{}' says nothing about a VOEvent. Give KEY=VALUE, with one of:{}.", item, keys));
    }
}

/// With U+FFFD for all that XML cannot hold, escaped or not: control characters, and bytes that are not UTF-8.
std::string xml_text(std::string_view text) {
    using boost::nowide::utf::convert_string;
    std::u32string letters = convert_string<char32_t>(text.data(), text.data() + text.size());
    std::ranges::replace_if(letters, [](char32_t c) { return c < U' ' || c == 0xFFFE || c == 0xFFFF; }, 0xFFFD);
    return convert_string<char>(letters.data(), letters.data() + letters.size());
}

Node with(Node node, const char* attribute, std::string_view value) {
    if (!value.empty()) node.append_attribute(attribute) = xml_text(value).c_str();
    return node;
}

void add_text(Node parent, const char* name, std::string_view text) {
    if (!text.empty()) parent.append_child(name).text() = xml_text(text).c_str();
}

void add_param(Node group, std::string_view name, std::string_view value) {
    if (!value.empty()) with(with(group.append_child("Param"), "name", name), "value", value);
}

void add_number(Node group, std::string_view name, std::optional<double> value, std::string_view unit,
                std::string_view ucd, std::string_view type = "float") {
    if (!value) return;
    add_param(group, name, fmt::format("{:.7g}", *value));
    with(with(with(group.last_child(), "dataType", type), "unit", unit), "ucd", ucd);
}

/// The radiometer equation, for a burst in the middle of the beam: the mean over its boxcar and its band, in Jy.
std::optional<double> flux(const Candidate& c, const Header& header, const VoeventOptions& options) {
    const double hertz =
        1e6 * header.summed_mhz.value_or(c.freq_high_mhz - c.freq_low_mhz) * (1 - c.features.masked_share);
    if (!options.gain || !options.tsys || !options.npol || hertz <= 0 || c.width_s <= 0) return {};
    return c.snr_boxcar * *options.tsys / *options.gain / std::sqrt(*options.npol * hertz * c.width_s);
}

void add_observatory(Node group, const Header& header, const VoeventOptions& options) {
    add_number(group, "beam_semi-major_axis", options.beam_major, "arcmin", "instr.beam;phys.angSize.smajAxis");
    add_number(group, "beam_semi-minor_axis", options.beam_minor, "arcmin", "instr.beam;phys.angSize.sminAxis");
    add_number(group, "beam_rotation_angle", options.beam_angle, "deg", "pos.posAng;instr.beam");
    if (header.tsamp > 0) add_number(group, "sampling_time", header.tsamp * 1e3, "ms", "time.resolution");
    if (header.channels() > 0) {
        const auto [low, high] = std::ranges::minmax(header.freq_mhz);
        if (header.value_mhz() > 0)
            add_number(group, "bandwidth", header.channels() * header.value_mhz(), "MHz", "instr.bandwidth");
        add_number(group, "nchan", header.channels(), "", "meta.number;em.bin", "int");
        add_number(group, "centre_frequency", (low + high) / 2, "MHz", "em.freq;instr");
    }
    add_number(group, "npol", options.npol, "", "", "int");
    add_number(group, "bits_per_sample", options.bits, "", "", "int");
    add_number(group, "gain", options.gain, "K/Jy", "");
    add_number(group, "tsys", options.tsys, "K", "phot.antennaTemp");
    add_param(group, "backend", options.backend);
    add_param(group, "beam", std::to_string(header.beam));
}

void add_event(Node group, const Candidate& candidate, const Header& header, const VoeventOptions& options) {
    add_number(group, "dm", candidate.dm, "pc/cm^3", "phys.dispMeasure");
    if (candidate.dm_error > 0) {
        add_number(group, "dm_error", candidate.dm_error, "pc/cm^3", "stat.error;phys.dispMeasure");
    }
    add_number(group, "width", candidate.width_s * 1e3, "ms", "time.duration;src.var.pulse");
    add_number(group, "snr", candidate.snr, "", "stat.snr");
    add_number(group, "flux", flux(candidate, header, options), "Jy", "phot.flux");
    if (!pointing_of(header)) return;
    const Galactic place = galactic_of(*header.ra_deg, *header.dec_deg);
    add_number(group, "gl", place.longitude_deg, "deg", "pos.galactic.lon");
    add_number(group, "gb", place.latitude_deg, "deg", "pos.galactic.lat");
}

void add_search(Node group, const Candidate& candidate, const Header& header) {
    add_param(group, "source_name", header.source_name);
    add_param(group, "file", header.file);
    if (candidate.id > 0) add_param(group, "id", std::to_string(candidate.id));
    add_param(group, "mjd", format_mjd(header.start, candidate.time_s));
    if (header.channels() > 0) {
        add_number(group, "reference_frequency", std::ranges::max(header.freq_mhz), "MHz", "em.freq");
        add_number(group, "freq_low", candidate.freq_low_mhz, "MHz", "em.freq;stat.min");
        add_number(group, "freq_high", candidate.freq_high_mhz, "MHz", "em.freq;stat.max");
    }
    add_param(group, "rejected_as", candidate.reason);
}

void add_place(Node where, Instant arrival, const Header& header, const VoeventOptions& options) {
    constexpr std::string_view system = "UTC-FK5-GEO";
    Node data = where.append_child("ObsDataLocation");
    // A SIGPROC header gives its telescope as a number, which many writers borrow from another.
    const bool named = options.observatory.empty() && header.format != "sigproc";
    with(data.append_child("ObservatoryLocation"), "id", named ? header.telescope : options.observatory);
    Node location = data.append_child("ObservationLocation");
    with(location.append_child("AstroCoordSystem"), "id", system);
    Node coordinates = with(location.append_child("AstroCoords"), "coord_system_id", system);
    add_text(with(coordinates.append_child("Time"), "unit", "s").append_child("TimeInstant"), "ISOTime",
             fmt::format("{:%FT%T}", arrival));
    add_text(where, "Description", "The time is that of the pulse's centre at the telescope, in the highest channel.");
    if (!pointing_of(header)) return;
    Node position = with(coordinates.append_child("Position2D"), "unit", "deg");
    add_text(position, "Name1", "RA");
    add_text(position, "Name2", "Dec");
    Node value = position.append_child("Value2");
    add_text(value, "C1", fmt::format("{:.6f}", *header.ra_deg));
    add_text(value, "C2", fmt::format("{:.6f}", *header.dec_deg));
    // The schema allows no position without an error.
    const double error = options.position_error.value_or(options.beam_major.value_or(NAN) / 60);
    add_text(position, "Error2Radius", std::isnan(error) ? "NaN" : fmt::format("{:.6g}", error));
}

}  // namespace

void validate(const VoeventOptions& options) {
    if (options.role != "test" && options.role != "observation") {
        throw ConfigError("The VOEvent's role = '" + options.role + "' is not known. Use test or observation.");
    }
    if (!options.ivorn.empty() && !is_ivorn(options.ivorn)) {
        throw ConfigError("The VOEvent's ivorn = '" + options.ivorn +
                          "' cannot name a stream. Give ivo://institute/instrument, in letters, digits and -._~, with "
                          "at least three for the institute.");
    }
    if (options.role == "observation" &&
        (options.ivorn.empty() || options.contact_name.empty() || options.contact_email.empty())) {
        throw ConfigError(
            "A VOEvent of role observation must say whose it is. Give ivorn, contact_name and contact_email.");
    }
    for (const NumberKey& key : number_keys) {
        const std::optional<double> value = options.*key.member;
        if (!value || (*value >= key.min && *value <= key.max && (!key.whole || input::is_whole(*value)))) continue;
        throw ConfigError(fmt::format("The VOEvent's {} = {} cannot be. Give a {}number from {} to {}.", key.name,
                                      *value, key.whole ? "whole " : "", key.min, key.max));
    }
}

VoeventOptions parse_voevent_options(std::span<const std::string> items) {
    VoeventOptions options;
    for (const std::string& item : items) assign(options, item);
    validate(options);
    return options;
}

std::string format_voevent(const Candidate& candidate, const Header& header, const VoeventOptions& options) {
    const auto now = std::chrono::system_clock::now();
    const Epoch created = epoch_of(std::chrono::floor<Instant::duration>(now));
    const Instant arrival = instant_of(header.start, candidate.time_s);
    const std::string_view stream = options.ivorn.empty() ? nobody : std::string_view(options.ivorn);

    pugi::xml_document document;
    with(with(document.append_child(pugi::node_declaration), "version", "1.0"), "encoding", "UTF-8");
    Node root = with(document.append_child("voe:VOEvent"), "xmlns:voe", "http://www.ivoa.net/xml/VOEvent/v2.0");
    with(with(root, "version", "2.0"), "role", options.role);
    with(root, "ivorn", fmt::format("{}#FRB{:%y%m%d%H%M}/{}", stream, arrival, format_mjd(created)));

    Node who = root.append_child("Who");
    add_text(who, "AuthorIVORN", fmt::format("{}/contact", stream.substr(0, stream.find('/', scheme.size()))));
    add_text(who, "Date", fmt::format("{:%FT%T}", std::chrono::floor<std::chrono::seconds>(now)));
    if (!options.contact_name.empty() || !options.contact_email.empty()) {
        Node author = who.append_child("Author");
        add_text(author, "contactName", options.contact_name);
        add_text(author, "contactEmail", options.contact_email);
    }
    Node what = root.append_child("What");
    add_observatory(with(what.append_child("Group"), "name", "observatory parameters"), header, options);
    add_event(with(what.append_child("Group"), "name", "event parameters"), candidate, header, options);
    add_search(with(what.append_child("Group"), "name", "search parameters"), candidate, header);
    add_place(root.append_child("WhereWhen"), arrival, header, options);
    add_text(root.append_child("How"), "Description", fmt::format("Single-pulse search by hodr {}", version));
    Node why = root.append_child("Why");
    if (options.importance) with(why, "importance", fmt::format("{}", *options.importance));
    add_text(why, "Name", fmt::format("FRB{:%y%m%d}", arrival));

    std::ostringstream text;
    document.save(text, "  ");
    return std::move(text).str();
}

}  // namespace hd
