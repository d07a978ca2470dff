//! The AWS credentials file.

use upjet::{Error, Json, Result, json};

/// The provider arguments for the `default` profile. No error quotes the file.
pub(crate) fn arguments(file: &str) -> Result<Json> {
    let mut arguments = json!({});
    let mut in_default = false;
    for line in file
        .trim_start_matches('\u{feff}')
        .lines()
        .map(without_comment)
    {
        if let Some(section) = line.strip_prefix('[') {
            in_default = section
                .trim_end_matches(']')
                .trim()
                .eq_ignore_ascii_case("default");
        } else if in_default && let Some((key, value)) = line.split_once(['=', ':']) {
            let argument = match key.trim().to_lowercase().as_str() {
                "aws_access_key_id" => "access_key",
                "aws_secret_access_key" => "secret_key",
                "aws_session_token" => "token",
                _ => continue,
            };
            arguments[argument] = value.trim().trim_matches(['"', '\'']).into();
        }
    }
    // Without both, the plugin would fall back on the pod's identity.
    if ["access_key", "secret_key"]
        .iter()
        .any(|key| arguments[key].as_str().is_none_or(str::is_empty))
    {
        return Err(Error::new(
            "the credentials file needs a [default] profile with aws_access_key_id and \
             aws_secret_access_key",
        ));
    }
    Ok(arguments)
}

/// Keys are Base64, which has neither of the comment signs.
fn without_comment(line: &str) -> &str {
    line.split(['#', ';']).next().unwrap_or_default().trim()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_default_profile_as_people_save_it() {
        let file = "\u{feff}[other]\r\naws_session_token = no\r\n\r\n\
                    [default] # ours\r\n; aws_session_token = old\r\n\
                    aws_access_key_id=id\r\nAWS_SECRET_ACCESS_KEY = \"a/b+c==\"\r\n\
                    [last]\r\naws_access_key_id = no";
        assert_eq!(
            arguments(file).unwrap(),
            json!({"access_key": "id", "secret_key": "a/b+c=="})
        );
    }

    #[test]
    fn refuses_a_file_without_keys_and_does_not_quote_it() {
        let error = arguments("[prod]\naws_access_key_id = id\naws_secret_access_key = hunter2")
            .unwrap_err();
        assert!(
            error.to_string().contains("[default]") && !error.to_string().contains("hunter2"),
            "{error}"
        );
    }
}
