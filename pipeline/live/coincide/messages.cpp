#include "pipeline/live/coincide/messages.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "pipeline/base/text/text.hpp"
#include "pipeline/base/time/utc.hpp"
#include "pipeline/input/files/checks.hpp"
#include "pipeline/live/coincide/rows.hpp"

namespace hd::beams {
namespace {

using input::refuse;
using Json = nlohmann::json;

constexpr double max_beam = 1e9;

class Fields {
public:
    Fields(std::string_view place, std::string_view line) : place_(place), json_(Json::parse(line, nullptr, false)) {
        if (!json_.is_object()) refuse(place, "'{}' is not a JSON object.", input::printable(line));
    }

    /// Nothing if it is absent or null.
    [[nodiscard]] std::optional<double> find(const char* name, double low, double high) const {
        const auto found = json_.find(name);
        if (found == json_.end() || found->is_null()) return {};
        const double value = found->is_number() ? found->get<double>() : NAN;
        if (value >= low && value <= high) return value;
        refuse(place_, "the trigger's {} must be a number from {:g} to {:g}.", name, low, high);
    }

    [[nodiscard]] double number(const char* name, double low, double high) const {
        if (const auto value = find(name, low, high)) return *value;
        refuse(place_, "the trigger has no {}.", name);
    }

    [[nodiscard]] float single(const char* name, double high) const {
        return static_cast<float>(find(name, 0, high).value_or(0));
    }

    [[nodiscard]] std::string text(const char* name) const {
        const auto found = json_.find(name);
        return found != json_.end() && found->is_string() ? found->get<std::string>() : "";
    }

    [[nodiscard]] bool is_true(const char* name) const {
        const auto found = json_.find(name);
        return found != json_.end() && found->is_boolean() && found->get<bool>();
    }

private:
    std::string_view place_;
    Json json_;
};

}  // namespace

Trigger parse_trigger(std::string_view place, std::string_view line) {
    const Fields fields(place, line);
    Trigger trigger;
    trigger.fingerprint = std::hash<std::string_view>{}(line);
    Candidate& c = trigger.candidate;
    c.snr = static_cast<float>(fields.number("snr", 0, 1e30));
    c.snr_boxcar = static_cast<float>(fields.find("snr_boxcar", -1e30, 1e30).value_or(c.snr));
    c.dm = fields.number("dm", -1e6, 1e6);
    c.dm_error = fields.single("dm_error", 1e30);
    c.width_s = static_cast<float>(fields.number("width_s", 0, 1e6));
    c.freq_low_mhz = fields.single("freq_low_mhz", 1e7);
    c.freq_high_mhz = fields.single("freq_high_mhz", 1e7);
    c.members = static_cast<std::int64_t>(fields.find("members", 0, 1e15).value_or(1));
    c.time_s = fields.find("time_s", -1e10, 1e10).value_or(0);

    Beam& beam = trigger.beam;
    Header& header = beam.header;
    const std::optional<Epoch> start = parse_mjd(fields.text("start_mjd"));
    header.start = start ? *start : input::start_at(place, fields.number("mjd", 0, 1e6));
    if (!start) header.start.seconds -= c.time_s;
    header.beam = static_cast<int>(fields.number("beam", 0, max_beam));
    header.file = fields.text("file");
    header.source_name = fields.text("source_name");
    header.ra_deg = fields.find("ra_deg", -360, 360);
    header.dec_deg = fields.find("dec_deg", -90, 90);
    header.tsamp = fields.find("tsamp", 0, 1e4).value_or(0);
    if (header.tsamp > 0 && std::abs(c.time_s) > 1e15 * header.tsamp)
        refuse(place, "the trigger's tsamp is too short.");
    header.channel_mhz = fields.find("channel_mhz", 0, 1e7).value_or(0);
    beam.top_mhz = fields.find("top_mhz", 0, 1e7).value_or(0);
    beam.channels = static_cast<int>(fields.find("channels", 0, input::max_channels).value_or(0));
    if (beam.top_mhz == 0 || header.channel_mhz == 0) beam.channels = 0;
    beam.key = std::hash<std::string>{}(fmt::format("{} {}", header.beam, header.file));
    beam.marks = {fields.is_true("rehearsal"), fields.is_true("early"), fields.text("trigger_id")};
    trigger.follows_gap = fields.find("withheld", 0, 1e15).value_or(0) > 0;
    return trigger;
}

std::string rate_complaint(const Trigger& trigger) {
    return fmt::format("Beam {} withholds triggers, so interference may pass for bursts. Give it --trigger-rate 0.",
                       trigger.beam.header.beam);
}

void Decoder::begin_report(std::string_view line) {
    const auto fields = input::words(line);
    const auto whole = [&](std::size_t i, double high) {
        const double value = input::to_number(fields[i]).value_or(-1);
        return value >= 0 && value <= high && input::is_whole(value) ? static_cast<std::int64_t>(value) : -1;
    };
    const std::optional<Epoch> start = fields.size() == 5 ? parse_stamp(fields[0]) : std::nullopt;
    given_up_ = !start || !parse_stamp(fields[1]) || whole(2, 1e15) < 0 || whole(3, max_beam) < 0 || whole(4, 1e15) < 0;
    if (given_up_) refuse(sender_, "'{}' begins neither a trigger nor Heimdall's message.", input::printable(line));
    given_up_ = whole(4, max_rows) < 0;
    if (given_up_) refuse(sender_, "a message of {} rows is over the limit of {}.", fields[4], max_rows);
    report_ = {std::string(fields[0]), std::string(fields[1]), *start, static_cast<int>(whole(3, max_beam)), {}};
    rows_left_ = whole(4, max_rows);
}

void Decoder::take_line(std::string_view line) {
    line = input::trim(line);
    if (line.empty()) return;
    const bool is_trigger = rows_left_ == 0 && line.starts_with('{');
    try {
        if (is_trigger) {
            if (!is_verdict(line)) recipient_.trigger(parse_trigger(sender_, line));
        } else if (rows_left_ == 0) {
            begin_report(line);
        } else {
            --rows_left_;
            report_.rows.push_back(parse_row(sender_, input::words(line)));
        }
    } catch (const InputError& error) {
        recipient_.complaint(error.what());
    }
    if (!is_trigger && !given_up_ && rows_left_ == 0) recipient_.report(std::exchange(report_, {}));
}

bool Decoder::feed(std::string_view bytes) {
    while (!given_up_ && !bytes.empty()) {
        const std::size_t end = std::min(bytes.find('\n'), bytes.size());
        if (pending_.size() + end > max_line_bytes) {
            recipient_.complaint(fmt::format("{}: a line is over the limit of {} bytes.", sender_, max_line_bytes));
            given_up_ = true;
            break;
        }
        pending_ += bytes.substr(0, end);
        if (end == bytes.size()) break;
        take_line(std::exchange(pending_, {}));
        bytes.remove_prefix(end + 1);
    }
    return !given_up_;
}

void Decoder::end() {
    // A row without its line end may have been cut within a number. A JSON object shows whether it is whole.
    if (!given_up_ && (rows_left_ == 0 || input::words(pending_).size() >= 9)) take_line(pending_);
    pending_.clear();
    if (rows_left_ == 0) return;
    recipient_.complaint(fmt::format("{}: beam {}'s message lacks its last {} rows.", sender_, report_.beam,
                                     std::exchange(rows_left_, 0)));
    recipient_.report(std::exchange(report_, {}));
}

}  // namespace hd::beams
