//! Gives a user's kernel the ticket by which it reports a panic.

use ferrokern_abi::Ticket;

/// The PTX with a [`Ticket`] as each kernel's last parameter, or `None` if it has no use for one.
pub fn add_parameter(ptx: &str) -> Option<String> {
    let enabled = |line: &str| line.trim_start().strip_prefix(Ticket::DISABLED).map(str::to_owned);
    ptx.lines().find_map(enabled)?;
    let (align, name, size) = (align_of::<Ticket>(), Ticket::PARAMETER, size_of::<Ticket>());
    let parameter = format!(".param .align {align} .b8 {name}[{size}])");
    let mut rewritten = String::with_capacity(ptx.len());
    let mut is_in_parameters = false;
    for line in ptx.lines() {
        is_in_parameters |= line.trim_start().starts_with(".visible .entry");
        match line.split_once(')').filter(|_| is_in_parameters) {
            Some((before, after)) => {
                rewritten += before;
                let comma = if rewritten.trim_end().ends_with('(') { "" } else { ", " };
                rewritten.extend([comma, &parameter, after]);
                is_in_parameters = false;
            }
            None => rewritten += enabled(line).as_deref().unwrap_or(line),
        }
        rewritten.push('\n');
    }
    Some(rewritten)
}

#[cfg(test)]
mod tests {
    use super::add_parameter;

    const TICKET: &str = ".param .align 8 .b8 __ferrokern_ticket[24]";

    #[test]
    fn every_kernel_gets_the_parameter_last() {
        let ptx = ".func f()\n.visible .entry a()\n{\n\t//with a ticket: cvta;\n}\n\
                   .visible .entry b(\n\t.param .u32 n\n)\n";
        let expected = format!(
            ".func f()\n.visible .entry a({TICKET})\n{{\ncvta;\n}}\n\
             .visible .entry b(\n\t.param .u32 n\n, {TICKET})\n"
        );
        assert_eq!(add_parameter(ptx), Some(expected));
    }

    #[test]
    fn a_doc_comment_does_not_ask_for_one() {
        assert_eq!(add_parameter("// doc //with a ticket: x\n.visible .entry a()\n"), None);
    }
}
