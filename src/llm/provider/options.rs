//! How one call is put to one model, and how that changes when the provider refuses a request.

use std::{borrow::Cow, sync::Arc};

use super::{guided::Guide, tools};
use crate::{
    config::ModelSettings,
    domain::{FailureKind, ToolSpec},
    llm::{
        failure::{Adjustment, Failure, Field},
        parse::Protocol,
        prompt::{Message, PICTURE_TOKENS, Passages, Prompt, fit, text_protocol},
        wire::{self, Capabilities, EffortMode, Request},
    },
};

/// An output limit is never lowered below this: the reply would be of little use.
const LEAST_OUTPUT_TOKENS: usize = 256;
/// A prompt that leaves fewer tokens than this for the reply does not fit.
const LEAST_ROOM: usize = 32;
/// OpenAI's and Groq's limit, for an error that states none.
const USUAL_MAX_TOOLS: usize = 128;

pub struct RequestOptions<'a> {
    pub model: &'a ModelSettings,
    pub capabilities: Capabilities,
    /// What was wrong with the last reply.
    pub complaint: Option<Arc<str>>,
    /// False once an adjustment rests on words that the prompt holds too.
    pub may_be_kept: bool,
    /// Set if the model gets guided planning.
    pub guide: Option<Guide>,
    /// How many of the prompt's pictures are sent.
    pub pictures: usize,
    overrides: CallAdjustments,
}

/// Adjustments that hold for this prompt alone.
#[derive(Clone, Copy, Default, PartialEq)]
struct CallAdjustments {
    /// The schema of a format follows the question. It may be an end user's, so it stays out of the instructions.
    format_in_words: bool,
    /// Signatures and reasoning are not sent back.
    no_echo: bool,
    text_protocol: bool,
    max_prompt: Option<usize>,
    max_output: Option<usize>,
}

/// What went into a request, for reading its reply and for adjusting it.
pub struct Sent {
    pub protocol: Protocol,
    pub prompt_tokens: usize,
    output_tokens: usize,
    tools: Vec<Arc<ToolSpec>>,
}

impl<'a> RequestOptions<'a> {
    pub fn new(model: &'a ModelSettings, capabilities: Capabilities) -> Self {
        Self {
            model,
            capabilities,
            complaint: None,
            may_be_kept: true,
            pictures: 0,
            guide: None,
            overrides: CallAdjustments::default(),
        }
    }

    /// The body that asks the model for a reply to `prompt`, fitted to its window.
    pub fn write(&self, prompt: &Prompt) -> Result<(Vec<u8>, Sent), Failure> {
        let Self { model, capabilities, overrides, .. } = self;
        let window = capabilities.window;
        let max_output = capabilities.max_output.min(overrides.max_output.unwrap_or(usize::MAX));
        let reserve = capabilities.max_output.min(window / 4);
        let budget = (window - reserve).min(overrides.max_prompt.unwrap_or(usize::MAX));
        let protocol = self.protocol(prompt);

        let offered = if protocol == Protocol::Native { tools::offered(prompt, capabilities) } else { Vec::new() };
        let tools: Vec<_> = offered.iter().map(|tool| tools::declare(tool, capabilities)).collect();
        let fixed_tokens =
            fit::estimate_tokens(&serde_json::to_string(&tools).unwrap_or_default()) + self.pictures * PICTURE_TOKENS;

        let shed;
        let mut rewritten = self.rewrite(prompt, protocol);
        let mut prompt_tokens = fixed_tokens + fit::prompt_tokens(&rewritten);
        if prompt_tokens > budget {
            shed = fit::shed(prompt, prompt_tokens - budget, budget);
            rewritten = self.rewrite(&shed, protocol);
            prompt_tokens = fixed_tokens + fit::prompt_tokens(&rewritten);
        }
        let output_tokens = match window.checked_sub(prompt_tokens) {
            // Some servers refuse a prompt and a limit that exceed the window together, and the estimate may be low.
            Some(room @ LEAST_ROOM..) if room >= reserve || capabilities.window_is_certain => {
                room.saturating_sub(prompt_tokens / 4 + 64).max(reserve.min(room)).min(max_output)
            }
            _ if capabilities.window_is_certain => {
                let reason = format!("the prompt takes about {prompt_tokens} tokens, and the window is {window}");
                return Err(Failure::unsuited(FailureKind::ContextOverflow, reason));
            }
            _ => reserve.min(max_output),
        };

        let stop = if protocol == Protocol::Text && capabilities.stop { text_protocol::STOP } else { &[] };
        let (echo, is_greedy) = (!overrides.no_echo, protocol == Protocol::Guided);
        let request = Request {
            model,
            capabilities,
            prompt: &rewritten,
            tools: &tools,
            pictures: self.pictures,
            output_tokens,
            stop,
            echo,
            is_greedy,
        };
        let body = serde_json::to_vec(&wire::adapter(model.vendor.wire).write(&request)).unwrap_or_default();

        Ok((body, Sent { protocol, prompt_tokens, output_tokens, tools: offered }))
    }

    fn protocol(&self, prompt: &Prompt) -> Protocol {
        let uses_tools = !prompt.tools.is_empty() || prompt.rounds().next().is_some();
        match self.guide.is_some() {
            true => Protocol::Guided,
            false if uses_tools && (self.capabilities.text_protocol || self.overrides.text_protocol) => Protocol::Text,
            false => Protocol::Native,
        }
    }

    fn rewrite<'p>(&self, prompt: &'p Prompt, protocol: Protocol) -> Cow<'p, Prompt> {
        let mut prompt = match &self.guide {
            Some(guide) => {
                let mut guided = guide.rewrite(prompt);
                // Where the provider refuses the schema, the examples in the instructions have to do.
                guided.format.take_if(|_| self.overrides.format_in_words);
                Cow::Owned(guided)
            }
            None if protocol == Protocol::Text => Cow::Owned(text_protocol::rewrite(prompt)),
            None => Cow::Borrowed(prompt),
        };
        if self.overrides.format_in_words
            && let Some(format) = prompt.to_mut().format.take()
        {
            let rule = format!("Reply with nothing but JSON that satisfies this schema:\n{}", format.schema);
            if let Some(Message::User(question)) = prompt.to_mut().turn.first_mut() {
                *question = Passages::join([question.clone(), rule.into()], "\n\n");
            }
        }
        if let Some(complaint) = &self.complaint {
            prompt.to_mut().turn.push(Message::User(complaint.clone().into()));
        }
        prompt
    }

    /// Changes what the provider objected to, for which it gave `reason`. False if there is nothing left to change.
    pub fn adjust(&mut self, adjustment: Adjustment, reason: &str, prompt: &Prompt, sent: &Sent) -> bool {
        let before = (self.capabilities.clone(), self.overrides);
        let Self { model, capabilities, overrides, .. } = self;
        let (has_tools, effort) = (!sent.tools.is_empty(), model.extras.get("reasoning_effort"));
        match adjustment {
            Adjustment::UseTextProtocol => capabilities.text_protocol |= has_tools || prompt.rounds().next().is_some(),
            Adjustment::RenameOutputLimit => {
                capabilities.max_completion_tokens = !model.vendor.takes_max_completion_tokens
            }
            Adjustment::StopReasoning => match capabilities.effort {
                EffortMode::Configured if effort.is_none_or(|it| it != "none") => {
                    capabilities.effort = EffortMode::NoneWithTools
                }
                _ => capabilities.text_protocol = true,
            },
            Adjustment::Omit(Field::ReasoningEffort) => match capabilities.effort {
                // The model cannot stop reasoning, and takes no tools while it does.
                EffortMode::NoneWithTools if has_tools => capabilities.text_protocol = true,
                _ if effort.is_some() => capabilities.effort = EffortMode::Omitted,
                _ => {}
            },
            Adjustment::Omit(Field::Stop) => capabilities.stop &= sent.protocol != Protocol::Text,
            Adjustment::Omit(Field::ToolChoice) => capabilities.tool_choice &= !prompt.must_call,
            Adjustment::Omit(Field::StreamOptions) => capabilities.stream_options = false,
            Adjustment::Omit(Field::SystemRole) => capabilities.system_role = false,
            Adjustment::Omit(Field::Echo) => overrides.no_echo = true,
            Adjustment::FillReasoning => capabilities.needs_reasoning_content = true,
            // The text protocol sends no schema for the provider to refuse.
            Adjustment::SimplifySchema if has_tools => {
                overrides.text_protocol = !tools::simplify(capabilities, &sent.tools, reason);
            }
            Adjustment::SimplifySchema | Adjustment::Omit(Field::Format) => {
                overrides.format_in_words = prompt.format.is_some() || sent.protocol == Protocol::Guided;
            }
            Adjustment::LimitTools(limit) => {
                let mut limits = [limit, Some(USUAL_MAX_TOOLS)].into_iter().flatten();
                capabilities.max_tools =
                    limits.find(|it| (1..sent.tools.len()).contains(it)).unwrap_or(capabilities.max_tools);
            }
            Adjustment::LowerOutputLimit(limit) => self.lower_output_limit(limit, sent),
            Adjustment::FitWindow(window, counted) => self.fit_window(window, counted, prompt, sent),
            Adjustment::FitAllowance(allowance) => {
                self.narrow_window(allowance, true);
                // The larger part gives way, so that one caller's long prompt does not cut everyone's replies short.
                if sent.output_tokens > sent.prompt_tokens {
                    self.lower_output_limit(None, sent);
                } else {
                    self.halve_prompt(prompt, sent);
                }
            }
        }
        before.0 != self.capabilities || before.1 != self.overrides
    }

    fn lower_output_limit(&mut self, limit: Option<usize>, sent: &Sent) {
        match limit.filter(|limit| *limit < sent.output_tokens) {
            Some(stated @ LEAST_OUTPUT_TOKENS..) => self.capabilities.max_output = stated,
            None if sent.output_tokens / 4 >= LEAST_OUTPUT_TOKENS => {
                self.guess_output_limit(sent.output_tokens / 4, sent)
            }
            _ => {}
        }
    }

    /// The guess holds for other calls only if the prompt is too short to be the cause.
    fn guess_output_limit(&mut self, limit: usize, sent: &Sent) {
        if sent.prompt_tokens < limit {
            self.capabilities.max_output = limit;
        } else {
            self.overrides.max_output = Some(limit);
        }
    }

    /// Tries the least harmful change that is left.
    fn fit_window(&mut self, stated: Option<usize>, counted: Option<usize>, prompt: &Prompt, sent: &Sent) {
        // This provider refuses what does not fit, so the estimate need not.
        let is_narrower = self.narrow_window(stated, false);
        let window = self.capabilities.window;
        if let Some(room) = counted.map(|counted| window.saturating_sub(counted))
            && room < sent.output_tokens.min(window / 4)
            && (!fit::can_shed(prompt) || self.overrides.max_prompt.is_some())
        {
            self.capabilities.window_is_certain = room < LEAST_ROOM;
            self.overrides.max_output = Some(room.max(LEAST_ROOM));
            return;
        }
        if is_narrower && sent.prompt_tokens + sent.output_tokens > window {
            return;
        }
        // It fitted by the estimate, so the provider counts more tokens than that.
        if sent.output_tokens > window / 4 {
            self.guess_output_limit((sent.output_tokens / 2).max(window / 4), sent);
        } else if !self.halve_prompt(prompt, sent) {
            let may_help = stated.is_some() || (!fit::can_shed(prompt) && sent.output_tokens > sent.prompt_tokens);
            let lower = Some(sent.output_tokens / 4).filter(|lower| may_help && *lower >= LEAST_OUTPUT_TOKENS);
            self.overrides.max_output = lower.or(self.overrides.max_output);
        }
    }

    /// False if that has been done, or if nothing in the prompt may be left out.
    fn halve_prompt(&mut self, prompt: &Prompt, sent: &Sent) -> bool {
        let can_halve = self.overrides.max_prompt.is_none() && fit::can_shed(prompt);
        if can_halve {
            self.overrides.max_prompt = Some(sent.prompt_tokens / 2);
        }
        can_halve
    }

    fn narrow_window(&mut self, stated: Option<usize>, is_certain: bool) -> bool {
        let narrower = stated.filter(|window| (LEAST_OUTPUT_TOKENS..self.capabilities.window).contains(window));
        if let Some(window) = narrower {
            (self.capabilities.window, self.capabilities.window_is_certain) = (window, is_certain);
        }
        narrower.is_some()
    }
}
