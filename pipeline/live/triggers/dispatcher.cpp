#include "pipeline/live/triggers/dispatcher.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>

#include "pipeline/base/text/text.hpp"
#include "pipeline/live/triggers/delivery_queue.hpp"
#include "pipeline/live/triggers/reserve.hpp"
#include "pipeline/results/export/voevent.hpp"
#include "pipeline/results/sources/dm_match.hpp"

namespace hd {
namespace {

enum class Form : std::uint8_t { json, voevent, coincidencer };

constexpr std::size_t record_queue = 1 << 15;
constexpr double record_expiry_s = 3600;
constexpr double record_flush_s = 2;
constexpr std::int64_t most_record_bytes = 64 << 20;

/// Whether a name ends as HOST:PORT does, and so was hardly meant for a file.
bool ends_in_port(std::string_view name) {
    const std::size_t colon = name.rfind(':');
    return colon < name.size() && name.find('/') == std::string_view::npos &&
           std::ranges::all_of(name.substr(colon + 1), input::is_digit);
}

std::pair<Form, std::unique_ptr<Link>> open_receiver(const std::string& name) {
    std::string rest;
    const auto is = [&](std::string_view scheme) {
        rest = name.substr(std::min(scheme.size(), name.size()));
        return !rest.empty() && input::lower_case(name).starts_with(scheme);
    };
    const auto address = [&] { return parse_address(name, rest); };
    if (is("udp://")) return {Form::json, udp_link(address())};
    if (is("tcp://")) return {Form::json, tcp_link(address(), TcpStyle::stream)};
    if (is("coincidencer://")) return {Form::coincidencer, tcp_link(address(), TcpStyle::one_shot)};
    if (is("voevent://")) return {Form::voevent, tcp_link(address(), TcpStyle::voevent)};
    if (is("file://") || is("file:")) return {Form::json, json_file_link(rest)};
    if (name.empty() || name == "-" || name.find("://") != std::string::npos || ends_in_port(name)) {
        throw ConfigError(fmt::format(
            "'{}' is not a receiver of triggers. Give a FILE, udp://HOST:PORT, tcp://HOST:PORT, voevent:FOLDER, "
            "voevent://HOST:PORT or coincidencer://HOST:PORT.",
            name));
    }
    if (is("voevent:")) return {Form::voevent, folder_link(rest, ".xml")};
    return {Form::json, json_file_link(name)};
}

void check_order(std::string_view what, double low, double high) {
    if (low <= high && high >= 0) return;
    throw ConfigError(fmt::format("No trigger has a {} from {} to {}. Widen the limits.", what, low, high));
}

void check(const TriggerOptions& options) {
    const TriggerRules& rules = options.rules;
    check_order("DM", rules.dm_min, rules.dm_max);
    check_order("width", rules.width_min, rules.width_max);
    if (!(rules.score_min >= 0 && rules.score_min <= 1))
        throw ConfigError(fmt::format("The lowest score of a trigger is {}. Give one from 0 to 1.", rules.score_min));
    if (rules.per_minute < 0) {
        throw ConfigError(
            fmt::format("The rate of triggers is {}. Give a count, or 0 for no limit.", rules.per_minute));
    }
    if (!(options.expiry_s >= 0 && options.expiry_s <= 1e6)) {
        throw ConfigError(fmt::format("Triggers expire after {} s. Give a time from 0 to 1e6.", options.expiry_s));
    }
    validate(options.voevent);
}

std::string voevent_of(const Candidate& candidate, const Header& header, VoeventOptions options, bool rehearsal) {
    if (rehearsal) options.role = "test";
    return format_voevent(candidate, header, options);
}

}  // namespace

bool TriggerRules::pass(const Candidate& c) const {
    const auto single = [](double limit) { return static_cast<float>(limit); };
    return c.snr >= single(snr_min) && c.dm >= dm_min && c.dm <= dm_max && c.width_s >= single(width_min) &&
           c.width_s <= single(width_max) && !(c.features.score < single(score_min));
}

struct Dispatcher::Route {
    std::string name;
    Form form = Form::json;
    std::unique_ptr<DeliveryQueue> queue;
    bool takes_triggers = false, takes_verdicts = false;
    std::atomic<std::int64_t> posted = 0;
};

Dispatcher::Dispatcher(TriggerOptions options) : options_(std::move(options)) {
    check(options_);
    record_ = std::make_unique<DeliveryQueue>(options_.undelivered.string(),
                                              log_link(options_.undelivered, most_record_bytes), record_queue,
                                              record_expiry_s, [](const Message&, const std::string&) {});
    for (const std::string& name : options_.receivers) route_to(name).takes_triggers = true;
    for (const std::string& name : options_.verdict_receivers) {
        Route& route = route_to(name);
        route.takes_verdicts = true;
        if (route.form == Form::json) continue;
        throw ConfigError(name +
                          " cannot take verdicts, which are JSON. Give a FILE, udp://HOST:PORT or tcp://HOST:PORT.");
    }
}

Dispatcher::~Dispatcher() { finish(); }

Dispatcher::Route& Dispatcher::route_to(const std::string& name) {
    for (const auto& route : routes_) {
        if (route->name == name) return *route;
    }
    auto [form, link] = open_receiver(name);
    DeliveryQueue::Loss loss = [this, name](const Message& message, const std::string& reason) {
        for (const std::string& trigger : message.triggers) record(trigger, name, reason);
    };
    auto route = std::make_unique<Route>();
    route->name = name;
    route->form = form;
    route->queue =
        std::make_unique<DeliveryQueue>(name, std::move(link), options_.queue, options_.expiry_s, std::move(loss));
    has_coincidencer_ = has_coincidencer_ || form == Form::coincidencer;
    return *routes_.emplace_back(std::move(route));
}

void Dispatcher::record(const std::string& trigger, const std::string& receiver, const std::string& reason) {
    record_->post({.body = undelivered_json(trigger, receiver, reason) + "\n", .triggers = {""}});
}

void Dispatcher::post_block(const Message& message) {
    for (const auto& route : routes_) {
        if (route->form == Form::coincidencer) route->queue->post(message);
    }
}

TriggerCounts Dispatcher::counts() const {
    TriggerCounts counts;
    for (const auto& route : routes_) {
        auto& receiver = counts.receivers.emplace_back(route->queue->counts());
        receiver.waiting = route->posted - receiver.delivered - receiver.undelivered;
    }
    counts.passed = passed_;
    counts.filtered = filtered_;
    counts.limited = limited_;
    counts.unrecorded = record_->counts().undelivered;
    return counts;
}

void Dispatcher::finish() {
    if (std::exchange(finished_, true)) return;
    const Deadline deadline = after(options_.flush_s);
    for (const auto& route : routes_) route->queue->end(deadline);
    record_->end(after(record_flush_s));
    const TriggerCounts totals = counts();
    const std::string listed = fmt::format("{} lists them.", options_.undelivered.string());
    for (const auto& receiver : totals.receivers) {
        spdlog::info("{}: {} of {} triggers delivered.{}", receiver.name, receiver.delivered,
                     receiver.delivered + receiver.undelivered,
                     receiver.undelivered > 0 ? fmt::format(" {} were not; {}", receiver.undelivered, listed) : "");
    }
    if (totals.limited > 0 && !routes_.empty())
        spdlog::warn("{} triggers were over the rate limit; {}", totals.limited, listed);
    if (totals.unrecorded > 0) {
        spdlog::warn("{} lines could not be written to {}.", totals.unrecorded, options_.undelivered.string());
    }
}

Dispatcher::Beam::Beam(Dispatcher& dispatcher, Header header, const BlockStyle& style)
    : dispatcher_(dispatcher), header_(std::move(header)) {
    if (!dispatcher_.has_coincidencer_) return;
    if (header_.tsamp <= 0) {
        throw ConfigError(header_.file + " has no sample time, which a coincidencer needs. Give it with --tsamp.");
    }
    blocks_.emplace(header_, style, [this](const HeimdallBlock& block) { post(block); });
}

Dispatcher::Beam::~Beam() {
    if (blocks_) blocks_->end();
}

bool Dispatcher::Beam::Rate::admits(const Candidate& candidate, std::int64_t limit) {
    if (limit == 0) return true;
    latest_s = std::max(latest_s, candidate.time_s);
    while (!recent.empty() && recent.front().time_s <= latest_s - 60) recent.pop_front();
    const auto is_fainter = [&](const Sent& sent) { return sent.snr < candidate.snr; };
    const auto has_its_dm = [&](const Sent& sent) {
        return std::abs(sent.dm - candidate.dm) <= dm_tolerance(candidate.dm, candidate.dm_error);
    };
    const bool passes = has_room(static_cast<double>(recent.size()), static_cast<double>(limit),
                                 std::ranges::none_of(recent, has_its_dm), std::ranges::all_of(recent, is_fainter));
    if (passes) recent.push_back({.time_s = latest_s, .dm = candidate.dm, .snr = candidate.snr});
    return passes;
}

/// One that is left out is not counted or recorded, since the whole sweep gets its turn.
bool Dispatcher::Beam::send_early(const Candidate& candidate, const TriggerMarks& marks) {
    const TriggerOptions& options = dispatcher_.options_;
    if (!options.rules.pass(candidate)) return false;
    if (options.rate_limits_all && !early_rate_.admits(candidate, options.rules.per_minute)) return false;
    const std::string json = trigger_json(header_, candidate, marks);
    for (const auto& route : dispatcher_.routes_) {
        if (!route->takes_triggers || route->form != Form::json) continue;
        ++route->posted;
        route->queue->post({.body = json + "\n", .triggers = {json}});
    }
    if (candidate.trigger > 0) unsettled_[candidate.trigger] = marks.id;
    return true;
}

bool Dispatcher::Beam::send(const Candidate& candidate, TriggerMarks marks) {
    const TriggerOptions& options = dispatcher_.options_;
    if (!candidate.reason.empty()) return false;
    if (const auto early = unsettled_.find(candidate.trigger); early != unsettled_.end()) marks.id = early->second;
    if (marks.id.empty()) marks.id = trigger_id(header_, candidate);
    if (marks.early) return send_early(candidate, marks);
    if (!options.rules.pass(candidate)) {
        ++dispatcher_.filtered_;
        if (candidate.trigger > 0) kept_back_.insert(candidate.trigger);
        return false;
    }
    const bool within = rate_.admits(candidate, options.rules.per_minute);
    const auto is_limited = [&](const auto& route) {
        return !within && (options.rate_limits_all || route->form == Form::voevent);
    };
    const std::string json = trigger_json(header_, candidate, marks, withheld_);
    const bool withheld = !within && options.rate_limits_all;
    const bool recorded = std::ranges::any_of(dispatcher_.routes_, is_limited);
    ++(withheld || recorded ? dispatcher_.limited_ : dispatcher_.passed_);
    if (recorded) dispatcher_.record(json, "", "Over the rate limit");
    withheld_ = withheld ? withheld_ + 1 : 0;
    if (withheld) return false;

    std::string voevent;  // the same for every broker, so that a network of them knows it for one event
    for (const auto& route : dispatcher_.routes_) {
        if (!route->takes_triggers || is_limited(route)) continue;
        ++route->posted;
        if (route->form == Form::coincidencer) continue;
        if (route->form == Form::voevent && voevent.empty())
            voevent = voevent_of(candidate, header_, options.voevent, marks.rehearsal);
        route->queue->post({.body = route->form == Form::json ? json + "\n" : voevent, .triggers = {json}});
    }
    if (blocks_) {
        blocks_->add(candidate);
        in_block_.push_back(json);
    }
    if (!options.verdict_receivers.empty() && candidate.trigger > 0) unsettled_[candidate.trigger] = marks.id;
    return within;
}

std::vector<Candidate> Dispatcher::Beam::follow_up(const Records& records) {
    std::vector<Candidate> sent;
    for (const std::vector<Candidate>* fits : {&records.revised, &records.candidates}) {
        for (const Candidate& fit : *fits) {
            if (dispatcher_.options_.rules.pass(fit) && kept_back_.erase(fit.trigger) > 0 && send(fit))
                sent.push_back(fit);
        }
    }
    for (const Candidate& candidate : records.candidates) send_verdict(candidate, true);
    for (const Candidate& candidate : records.withdrawn) send_verdict(candidate, false);
    return sent;
}

void Dispatcher::Beam::send_verdict(const Candidate& candidate, bool confirmed) {
    kept_back_.erase(candidate.trigger);
    const auto sent = unsettled_.extract(candidate.trigger);
    if (!sent) return;
    const std::string json = verdict_json(header_, sent.mapped(), confirmed ? &candidate : nullptr);
    for (const auto& route : dispatcher_.routes_) {
        if (!route->takes_verdicts) continue;
        ++route->posted;
        route->queue->post({.body = json + "\n", .triggers = {json}});
    }
}

void Dispatcher::Beam::progress(std::int64_t samples) {
    if (blocks_) blocks_->advance(samples);
}

void Dispatcher::Beam::post(const HeimdallBlock& block) {
    dispatcher_.post_block({.body = block.message(header_), .triggers = std::exchange(in_block_, {})});
}

}  // namespace hd
